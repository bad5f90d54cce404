"""Holds finished blocks on disk, and turns them into the `allocations` and `events` tables.

Blocks finish in no useful order, and a running total is only known once every size and free is settled.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path

import polars as pl

from memlog import tables
from memlog.ledger.block import Block

WINDOW_LINES = 1 << 19

_ATTRIBUTES: dict[str, type[pl.DataType]] = {
    "line": pl.Int64,
    "time": pl.Float64,
    "free_line": pl.Int64,
    "free_time": pl.Float64,
    "tracked": pl.Boolean,
    "size": pl.Int64,
    "requested": pl.Int64,
    "address": pl.Int64,
    "thread": pl.Int64,
    "op": pl.String,
    "allocated_by": pl.String,
    "dtype": pl.String,
    "shape": pl.String,
    "step": pl.Int64,
    "variable": pl.Boolean,
}


@dataclass(frozen=True)
class _Part:
    path: Path
    first_line: int
    last_line: int


class Shelf:
    """The finished blocks of one ledger."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._parts: list[_Part] = []
        self.last_allocation_line = 0

    def store(self, blocks: Sequence[Block], settled: pl.DataFrame | None = None) -> None:
        """`settled` has blocks from `mark_settled`, which never were objects."""
        if not blocks and (settled is None or settled.is_empty()):
            return
        columns = {name: list(map(attrgetter(name), blocks)) for name in _ATTRIBUTES}
        frame = pl.DataFrame(columns, _ATTRIBUTES)
        if settled is not None:
            settled = settled.with_columns(
                size="bytes", requested="requested_bytes", tracked=True, variable=False, allocated_by="op"
            )
            frame = pl.concat([frame, settled.select(*_ATTRIBUTES)], rechunk=True)
        first, last, last_free = frame.select(
            first=pl.min("line"), last=pl.max("line"), last_free=pl.max("free_line")
        ).row(0)
        self._directory.mkdir(parents=True, exist_ok=True)
        path = self._directory / f"{len(self._parts)}.arrow"
        frame.write_ipc(path)
        self._parts.append(_Part(path, first, max(last, last_free or 0)))
        self.last_allocation_line = max(self.last_allocation_line, last)

    def touching(self, first_line: int, last_line: int) -> Iterator[pl.DataFrame]:
        """The blocks that are allocated or freed on these lines."""
        within = pl.any_horizontal(pl.col("line", "free_line").is_between(first_line, last_line))
        for part in self._parts:
            if part.first_line <= last_line and part.last_line >= first_line:
                yield pl.scan_ipc(part.path, glob=False).filter(within).collect(engine="in-memory")


@dataclass
class Book:
    """One ledger on its way into the tables."""

    process: str
    allocator: str
    shelves: list[Shelf]
    long_lived: pl.Expr
    has_totals: bool
    smallest_counted: int
    live_bytes: int = 0
    live_count: int = 0
    allocations: int = 0
    last_allocation_totals: tuple[int, int] = (0, 0)  # live bytes and count

    def window(self, first_line: int, last_line: int) -> tuple[pl.DataFrame, pl.DataFrame] | None:
        """The allocations and events of these lines, which follow the lines of the call before."""
        parts = [part for shelf in self.shelves for part in shelf.touching(first_line, last_line)]
        if not parts:
            return None
        blocks = pl.concat(parts, rechunk=True).rename({"size": "bytes", "requested": "requested_bytes"})
        blocks = blocks.with_columns(
            process=pl.lit(self.process), allocator=pl.lit(self.allocator), block="line"
        )
        if self.smallest_counted:
            blocks = blocks.filter(pl.col("requested_bytes") >= self.smallest_counted)
        born = blocks.filter(pl.col("line").is_between(first_line, last_line))
        ended = blocks.filter(pl.col("free_line").is_between(first_line, last_line))
        return self._allocations(born), self._events(born, ended)

    def _allocations(self, blocks: pl.DataFrame) -> pl.DataFrame:
        op = pl.col("op")
        scope = op.str.replace(r"/[^/]*$", "")
        return blocks.with_columns(
            address=pl.when(pl.col("address") != 0).then("address"),
            scope=pl.when(op.str.contains("/", literal=True)).then(scope),
            allocated_by=pl.when("variable").then("allocated_by").otherwise(op),
            long_lived=pl.when("tracked").then(self.long_lived),
        ).select(tables.ALLOCATIONS.names())

    def _events(self, born: pl.DataFrame, ended: pl.DataFrame) -> pl.DataFrame:
        shared = ("process", "allocator", "block", "bytes")
        frees = ended.select(
            *shared, line="free_line", time="free_time", kind=pl.lit("free"), sign=pl.lit(-1, pl.Int64)
        )
        allocations = born.select(
            *shared, "line", "time", kind=pl.lit("alloc"), sign=pl.col("tracked").cast(pl.Int64)
        )
        # Frees come first: a free that was not logged is placed at the allocation that proves it.
        events = pl.concat([frees.sort("line", "block"), allocations]).sort("line", maintain_order=True)
        sign = pl.col("sign")
        events = events.with_columns(
            live_bytes=pl.when(self.has_totals).then((sign * pl.col("bytes")).cum_sum() + self.live_bytes),
            live_count=pl.when(self.has_totals).then(sign.cum_sum() + self.live_count),
        )
        if self.has_totals and events.height:
            self.live_bytes, self.live_count = events["live_bytes"][-1], events["live_count"][-1]
        if self.has_totals and born.height:
            self.allocations += born.height
            self.last_allocation_totals = events.filter(sign >= 0).select("live_bytes", "live_count").row(-1)
        return events.select(tables.EVENTS.names())


def write_out(books: Sequence[Book], lines: int) -> Iterator[tuple[str, pl.DataFrame]]:
    """Parts of the two tables, by name, in log order."""
    for first_line in range(1, lines + 1, WINDOW_LINES):
        windows = [
            window for book in books if (window := book.window(first_line, first_line + WINDOW_LINES - 1))
        ]
        for name, frames in zip(("allocations", "events"), zip(*windows, strict=True), strict=False):
            yield name, pl.concat(frames).sort("line", maintain_order=True)
