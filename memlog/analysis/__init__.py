"""One module per question: tables in, a table out. Nothing here prints or knows a log format."""
