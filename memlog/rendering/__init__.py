"""Tables and figures to text and pages. Text from a log is escaped here, for wherever it goes."""
