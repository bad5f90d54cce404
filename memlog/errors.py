"""The errors that memlog expects. Each message names the cause and the next step."""


class MemlogError(Exception):
    """Bad input or usage. The command line prints the message and exits with status 2."""


class NotALogError(MemlogError):
    """A file that could be opened, and holds nothing to analyse."""
