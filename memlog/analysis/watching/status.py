"""What there is to say about a running job at one moment."""

import gc
import time
from dataclasses import dataclass

import polars as pl

from memlog.analysis.breakdown import breakdown
from memlog.analysis.leaks.verdict import Verdict, leaks
from memlog.analysis.oom.holders import Failures, Row, failures_of
from memlog.analysis.peak import peaks
from memlog.analysis.support.marked_steps import MARKED
from memlog.analysis.support.moments import END, PEAK, state_at
from memlog.analysis.support.run_tables import RunTables, code_of
from memlog.analysis.timeline import choose_axis, thin, timeline
from memlog.analysis.watching.history import History
from memlog.schema.launch_record import Launch
from memlog.schema.tables import LEDGER, RSS
from memlog.schema.update import Update
from memlog.store.stored_run import has_rows

_CHART_POINTS, _HOLDERS = 1500, 40
# The search for leaks waits this many times as long as it last took.
_REST = 3
_CAUGHT_UP = 0.9
_STEPS_ARE_LOST = (
    "Can't tell whether it leaks: its steps are unmarked, and could not be followed. "
    "`memlog leaks` reads the whole log."
)


@dataclass(frozen=True)
class Status:
    launch: Launch | None
    lines: int
    read_share: float
    # Of `peaks`, with `limit_bytes`, and `live_bytes` as it is now. The highest is first.
    ledgers: pl.DataFrame
    step: Row | None  # the latest: its `step`, `epoch` and `steps_basis`
    series: pl.DataFrame  # the first ledger's timeline
    axis: str
    by: str
    holders: pl.DataFrame  # the first ledger's, by that key: `peak_bytes` and `now_bytes`
    code: dict[str, str]
    leaks: Verdict
    failures: Failures


def _holders(ledger: RunTables, by: str) -> pl.DataFrame:
    at_peak, now = (
        breakdown(ledger, by, state_at(ledger, moment)).select(by, pl.col("bytes").alias(name))
        for moment, name in ((PEAK, "peak_bytes"), (END, "now_bytes"))
    )
    rows = at_peak.join(now, on=by, how="full", coalesce=True).fill_null(0)
    return rows.sort(-pl.max_horizontal("peak_bytes", "now_bytes"), by).head(_HOLDERS)


def _latest_step(tables: RunTables) -> Row | None:
    """That of the process that has come furthest. Outside `--steps`, only the probe's marks count them."""
    spans = tables.begun.sort("step").tail(1).select("step", "epoch", "steps_basis")
    marks = tables.run.marks.collect()
    step, epoch = (marks.filter(kind=kind)["number"].last() for kind in ("step", "epoch"))
    if step and "untraced" in marks["kind"]:
        return {"step": step, "epoch": epoch, "steps_basis": MARKED}
    return spans.row(0, named=True) if spans.height else None


class Watcher:
    """Turns a log's updates into statuses. `limit` is the allocator's, or that of `rss` if there is none."""

    def __init__(self, name: str, allocator: str | None, limit: int | None) -> None:
        self._history, self._allocator, self._limit = History(name), allocator, limit
        self._leaks, self._leaks_due = Verdict(), 0.0
        self._latest: tuple[Update, RunTables] | None = None
        self._is_judged = False  # whether leaks were looked for since the latest update

    def status(self, update: Update | None, is_last: bool = False) -> Status | None:
        """The status after an update, or after a pause. None if there is nothing new."""
        if update:
            self._latest, self._is_judged = (update, self._history.add(update)), False
            # The earlier tables are in a cycle with their `resident`, and Python cannot see their size.
            gc.collect()
        if not self._latest or self._is_judged:
            return None
        if is_last or (time.monotonic() > self._leaks_due and self._latest[0].read_share > _CAUGHT_UP):
            started = time.monotonic()
            self._leaks, self._is_judged = self._verdict(self._latest[1]), True
            self._leaks_due = time.monotonic() + _REST * (time.monotonic() - started)
        return self._status(*self._latest) if update or self._is_judged else None

    def _verdict(self, every: RunTables) -> Verdict:
        if self._history.steps.is_lost and every.begun.is_empty():
            return Verdict(doubts=[_STEPS_ARE_LOST])
        return leaks(self._chosen(self._history.evenly(every)), self._limit, self._allocator is None)

    def _status(self, update: Update, every: RunTables) -> Status:
        tables = self._chosen(every)
        groups = [tables, *([tables.resident] if self._allocator is None and tables.resident else [])]
        rows = pl.concat(
            peaks(own, state_at(own, END)).join(
                own.allocators.select(*LEDGER, "limit_bytes"), on=LEDGER, maintain_order="left"
            )
            for own in groups
        )
        if self._limit:
            is_first = pl.int_range(pl.len()) == 0
            rows = rows.with_columns(limit_bytes=pl.when(is_first).then(self._limit).otherwise("limit_bytes"))
        by = "source" if has_rows(tables.run, "sources") else "op"
        series, axis, holders = pl.DataFrame(), "event", pl.DataFrame()
        for process, allocator in rows.drop_nulls("live_bytes").select(LEDGER).head(1).rows():
            ledger = (groups[-1] if allocator == RSS else tables).of(process, allocator)
            series = timeline(ledger)
            # The older events are thinned, so their lines say better how far the job has come.
            series, axis = series.with_columns(event="line"), choose_axis(series, None)
            series = thin(series, _CHART_POINTS, axis)
            holders = holders if allocator == RSS else _holders(ledger, by)
        with failures_of(tables.run) as failures:
            step, code = _latest_step(every), code_of(tables.run)
            facts = update.launch, update.lines, update.read_share
            return Status(*facts, rows, step, series, axis, by, holders, code, self._leaks, failures)

    def _chosen(self, tables: RunTables) -> RunTables:
        """An allocator that was asked for may not have written a line yet."""
        if self._allocator == RSS and tables.resident:
            return tables.resident
        return tables if self._allocator is None else tables.where(pl.col("allocator") == self._allocator)
