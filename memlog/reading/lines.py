"""Cuts text into bounded batches of whole, numbered lines."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import polars as pl

BATCH_BYTES = 16 << 20
MAX_LINE_BYTES = 16 << 20


@dataclass(frozen=True)
class Batch:
    lines: pl.DataFrame  # `line`, counted from 1, and `text`
    overlong: tuple[int, ...] = ()  # lines over the limit, whose text is left empty
    unterminated: bool = False  # the log's last line, which has no line end


def _split(data: bytes, first_line: int) -> pl.DataFrame:
    """`data` starts with a line end that is not the log's: polars would take `x^` for a zlib header."""
    if not data.isascii():
        data = data.decode("utf-8", "replace").encode()
    text = pl.read_lines(data, name="text").slice(1)
    return text.with_columns(line=pl.int_range(first_line, first_line + text.height, dtype=pl.Int64))


def read_batches(pieces: Iterable[bytes | memoryview]) -> Iterator[Batch]:
    next_line = 1
    unfinished = b""
    skipping = False
    for piece in pieces:
        data = b"".join((b"\n", unfinished, piece))
        first_end = data.find(b"\n", 1)
        first_length = (len(data) if first_end < 0 else first_end) - 1
        skipping = skipping or first_length > MAX_LINE_BYTES
        if first_end < 0:
            unfinished = b"" if skipping else data[1:]
            continue
        overlong = (next_line,) if skipping else ()
        if skipping:
            data, skipping = b"\n" + data[first_end:], False
        unfinished = data[data.rfind(b"\n") + 1 :]
        # Dropping the unfinished row costs less than copying the batch without it.
        lines = _split(data, next_line).head(-1) if unfinished else _split(data, next_line)
        next_line += lines.height
        yield Batch(lines, overlong)
    if unfinished or skipping:
        lines = _split(b"\n" + unfinished + b"\n", next_line)
        yield Batch(lines, (next_line,) if skipping else (), unterminated=True)
