"""Numbers and names, as people read them."""

import unicodedata

import humanize


def binary_size(size: int) -> str:
    return f"{size} B" if abs(size) < 1024 else humanize.naturalsize(size, binary=True, format="%.2f")


def printable(text: str) -> str:
    """Spells out control characters, so that a log cannot send escape sequences to a terminal."""
    if text.isprintable():
        return text
    return "".join(ascii(char)[1:-1] if unicodedata.category(char)[0] == "C" else char for char in text)


def ledger_name(process: str, allocator: str, several_processes: bool) -> str:
    return f"{allocator} (process {process})" if several_processes else allocator
