"""Follows a log as it grows, and says what is new. It writes nothing, and never touches the job."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import polars as pl

from memlog.engine.registry import select_parsers
from memlog.errors import NotALogError
from memlog.ingest.stages import Matched, Stages
from memlog.ledger.live_ledger import LiveLedger
from memlog.reading import lines
from memlog.reading.decoding import Text
from memlog.reading.growing import GrowingSource
from memlog.reading.source import open_source
from memlog.schema import launch_record
from memlog.schema.tables import ALLOCATIONS, LEDGER, SCHEMAS, with_schema
from memlog.schema.update import NEARLY_ALL, Update

_PIECE_SECONDS, _POLL_SECONDS = 0.3, 0.05
# An update waits this many times as long as the last one took, which leaves the processor to the job.
_REST = 2
# While it catches up, updates are rarer.
_LINES_PER_UPDATE, _CATCHING_UP_SECONDS = 500_000, 1.0
_COLLECTED = ("probe", "resident", "oom")
_GROWING = ("events", "dispatches", "marks", "resident", "python_memory")
_BLOCK = (*LEDGER, "line")
_FROM_THE_PROBE = ("source", "layer", "dtype", "shape", "variable_name", "variable_id", "stated_role")


def _with_earlier_names(blocks: pl.DataFrame, earlier: pl.DataFrame) -> pl.DataFrame:
    """A block keeps its names unless it proves to be a variable. The probe's lines of its time are gone."""
    known = earlier.select(*_BLOCK, *_FROM_THE_PROBE, is_known=True).unique(_BLOCK)
    rows = blocks.join(known, on=_BLOCK, how="left", suffix="_then", maintain_order="left")
    keeps = pl.col("is_known") & pl.col("variable_name").is_null()

    def name(column: str) -> pl.Expr:
        then = pl.col(f"{column}_then")
        return (
            pl.when(keeps)
            .then(pl.coalesce(then, column) if column in ("dtype", "shape") else then)
            .otherwise(column)
        )

    rows = rows.with_columns(name(column).alias(column) for column in _FROM_THE_PROBE)
    return rows.with_columns(pl.col("variable") | pl.col("variable_name").is_not_null()).select(
        blocks.columns
    )


class Follower:
    """One pass over a file. `may_grow` says whether to wait at its end, and `is_wanted` whether to go on."""

    def __init__(self, path: Path, may_grow: bool, is_wanted: Callable[[], bool]) -> None:
        self._path, self._may_grow, self._is_wanted = path, may_grow, is_wanted
        self._ledger = LiveLedger()
        self._stages = Stages(select_parsers(()), self._ledger)
        self._open_blocks = ALLOCATIONS.to_frame()
        self._position, self._inode = 0, path.stat().st_ino
        self.was_replaced = False  # as when a job is started again with the same `2> err.txt`

    def updates(self) -> Iterator[Update | None]:
        """None is a moment without news. They end when a launched job does, or the file is replaced."""
        with ExitStack() as stack:
            source = stack.enter_context(open_source(self._path, self._note_position, self._is_growing))
            growing = GrowingSource(source, _PIECE_SECONDS)
            text = Text(growing, lines.PIECE_BYTES)
            coming = stack.enter_context(closing(self._stages.matched(text, is_live=True)))
            # First, since the threads that read ahead end only when the source does.
            stack.callback(growing.stop)
            stack.callback(setattr, self, "_may_grow", False)
            if text.is_surely_binary:
                raise NotALogError(f"{self._path} is not text. Give memlog the job's standard error.")
            yield from self._paced(coming)

    def _paced(self, coming: Iterator[Future[Matched | None]]) -> Iterator[Update | None]:
        stages, told, due, batch = self._stages, 0, 0.0, next(coming)
        while self._is_wanted() and not self.was_replaced:
            wait([batch], _POLL_SECONDS)
            if batch.done():
                if (matched := batch.result()) is None:
                    if not self.was_replaced:
                        yield self._update()
                    return
                stages.apply(*matched)
                self._ledger.take_problems()
                self._may_grow &= (stages.launch() or {}).get("exit_status") is None
                batch = next(coming)
            untold = stages.line_count - told
            is_caught_up = not batch.done() and self._read_share() > NEARLY_ALL
            if untold > _LINES_PER_UPDATE or (
                untold and time.monotonic() > due + _CATCHING_UP_SECONDS * (not is_caught_up)
            ):
                started, told = time.monotonic(), stages.line_count
                yield self._update()
                due = time.monotonic() + _REST * (time.monotonic() - started)
            elif not untold:
                yield None

    def _note_position(self, position: int, _: int | None) -> None:
        self._position = position

    def _read_share(self) -> float:
        with suppress(OSError):
            return min(self._position / (self._path.stat().st_size or 1), 1)
        return 1

    def _is_growing(self) -> bool:
        with suppress(OSError):  # a log that was moved away is still being written
            status = self._path.stat()
            self.was_replaced |= status.st_ino != self._inode or status.st_size < self._position
        return self._may_grow and self._is_wanted() and not self.was_replaced

    def _update(self) -> Update:
        stages, launch = self._stages, self._stages.launch()
        collected = {name: rows for _, name, rows in stages.collected(str(self._path), _COLLECTED)}
        parts = self._ledger.take(launch_record.limits(launch))
        found = {name: pl.concat(own, how="diagonal") for name, own in parts.items() if own}
        for name in found.keys() & {"allocations", "dispatches"}:
            found[name] = stages.annotated(name, found[name].sort("line", maintain_order=True))
        found |= {name: stages.with_process(rows) for name, rows in collected.items() if rows.height}
        stages.engine.collectors.forget()

        blocks = found.pop("allocations", ALLOCATIONS.to_frame().with_columns(is_open=False))
        is_open, blocks = (
            blocks["is_open"],
            _with_earlier_names(with_schema(blocks, ALLOCATIONS), self._open_blocks),
        )
        self._open_blocks = blocks.filter(is_open)
        whole = {name: with_schema(rows, SCHEMAS[name]) for name, rows in found.items()}
        added = {name: whole.pop(name) for name in _GROWING if name in whole} | {
            "allocations": blocks.filter(~is_open)
        }
        return Update(added, whole, self._open_blocks, launch, stages.line_count, self._read_share())
