"""Gathers a log's out-of-memory lines, and turns them into a row for each request that failed."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from heapq import merge

import polars as pl

from memlog.engine.collector import LogFacts, MatchedLine, matched_lines
from memlog.parsers.oom import devices, dump_boundaries
from memlog.parsers.oom.dump import Chunk, Dump, failure_of_dump
from memlog.parsers.oom.dump_boundaries import DumpSplitter
from memlog.parsers.oom.exceptions import ErrorMatcher
from memlog.parsers.oom.failure import Failure
from memlog.parsers.oom.landmarks import Landmarks
from memlog.parsers.oom.line_parts import CHUNK, CLUE, CONTEXT, Part
from memlog.parsers.oom.outcomes import with_outcomes
from memlog.schema import tables
from memlog.schema.records import Kind, ProcessSpan, Records

_LAST_HANDLE = "18446744073709551615"
_TRACEBACK_LINES = 30
_NO_OWNER = ("", "UNUSED", "UNKNOWN")
# The lines from which the ledger can tell that one process has ended and another begun.
_SIGNS = {
    Kind.REQUEST_FAILED: (Part.HEADER, Part.WARNING),
    Kind.ERROR_RAISED: (Part.RAISED,),
    Kind.DIED: (Part.DIED, Part.KILLED),
    Kind.DEVICE_CREATED: (Part.DEVICE,),
}
_FOR_THE_LEDGER = {"line": pl.Int64, "allocator": pl.String, "bytes": pl.Int64}


class OomCollector:
    """Keeps the lines until the log's processes are known, since an error belongs to its process's dump."""

    def __init__(self) -> None:
        self._chunks: dict[str | None, list[pl.DataFrame]] = defaultdict(list)
        self._ignored_line = -_TRACEBACK_LINES
        self._others: dict[str | None, list[pl.DataFrame]] = defaultdict(list)

    def feed(self, tag: str | None, rows: pl.DataFrame) -> Records:
        self._chunks[tag].append(
            rows.filter(kind=CHUNK).select(
                "line",
                "address",
                "bytes",
                in_use=pl.col("state") != "Free",
                op=pl.when(~pl.col("op").is_in(_NO_OWNER)).then("op"),
                ends_region=pl.coalesce("next", "late_next") == _LAST_HANDLE,
                thread="thread",
                time="time",
            )
        )
        self._others[tag].append(_without_idle_progress(rows.filter(pl.col("kind").is_in([CLUE, CONTEXT]))))
        times, parts = rows[["line", "time"]], rows["part"]
        return {
            **{kind: times.filter(parts.is_in([*map(str, own)])) for kind, own in _SIGNS.items()},
            Kind.MALFORMED: times.filter(rows["kind"] == Kind.MALFORMED.value),
            Kind.TIME_PASSED: times.filter(parts.ne_missing(Part.WENT_ON.value)),
            Kind.ENDED_BY: self._errors(rows),
        }

    def forget(self) -> None:
        for tag, parts in self._others.items():
            self._others[tag] = [_without_idle_progress(pl.concat(parts, how="diagonal", rechunk=True))]
            self._chunks[tag] = [pl.concat(self._chunks[tag], rechunk=True)]

    def _errors(self, rows: pl.DataFrame) -> pl.DataFrame:
        ignored = pl.when(part=Part.IGNORED.value).then("line").forward_fill().fill_null(self._ignored_line)
        rows = rows.filter(kind=CONTEXT).select("line", "part", note="name", ignored=ignored)
        self._ignored_line = rows["ignored"][-1] if rows.height else self._ignored_line
        is_error = pl.col("part").is_in([Part.OTHER_ERROR.value, Part.DIED.value, Part.SYMPTOM.value])
        return rows.filter(is_error, pl.col("line") - pl.col("ignored") > _TRACEBACK_LINES).drop_nulls("note")

    def finish(self, log: LogFacts) -> Mapping[str, pl.DataFrame]:
        lines = {
            tag: [pl.concat(held[tag], how="diagonal") for held in (self._chunks, self._others)]
            for tag in self._others
        }
        parts = defaultdict(list)
        for span in log.processes:
            if span.tag in lines:
                chunks, others = (_within(rows, span) for rows in lines[span.tag])
                for name, rows in _results(chunks, others, span):
                    parts[name].append(rows.with_columns(tag=pl.lit(span.tag, pl.String)))
        found = {name: pl.concat(frames) for name, frames in parts.items()}
        return {
            name: rows.sort("oom_line" if "oom_line" in rows.columns else "line", maintain_order=True)
            for name, rows in found.items()
        }


def _within(rows: pl.DataFrame, span: ProcessSpan) -> pl.DataFrame:
    return rows[rows["line"].search_sorted(span.line) : rows["line"].search_sorted(span.end_line)]


def _dumps(chunks: pl.DataFrame, lines: list[MatchedLine]) -> Iterator[Dump]:
    """Sorts the lines by thread, and cuts each thread's into dumps."""
    splitters: dict[int | None, DumpSplitter] = defaultdict(DumpSplitter)
    streams: list[Iterator[MatchedLine | Chunk]] = [
        iter(lines),
        map(Chunk._make, chunks.drop("time").iter_rows()),
    ]
    thread, times = None, iter(chunks["time"])
    for line in merge(*streams, key=lambda line: line.line):
        if isinstance(line, Chunk):
            thread = line.thread
            splitters[thread].add_chunk(line, next(times))
        else:
            # The later lines of a message have no prefix.
            thread = thread if line.time is None else line.thread
            yield from splitters[thread].add(line)
    for splitter in splitters.values():
        yield from splitter.finish()


def _failures(dumps: list[Failure], messages: list[MatchedLine], last_line: int | None) -> list[Failure]:
    """The dumps with their errors, and the failures that have no dump."""
    landmarks = Landmarks(messages)
    failures = with_outcomes(
        ErrorMatcher(dumps, messages, landmarks).failures, messages, landmarks, last_line
    )
    devices.place(failures, messages)
    return failures


def _without_idle_progress(rows: pl.DataFrame) -> pl.DataFrame:
    """Keeps the first and the last of each run of progress lines, of which a log can have millions."""
    goes_on = pl.col("part") == Part.WENT_ON.value
    return rows.filter(~(goes_on & goes_on.shift(fill_value=False) & goes_on.shift(-1, fill_value=False)))


def _results(
    chunks: pl.DataFrame, others: pl.DataFrame, span: ProcessSpan
) -> Iterator[tuple[str, pl.DataFrame]]:
    """One process's rows, by table or by kind of record."""
    lines = list(matched_lines(others))
    of_dumps = [line for line in lines if line.part in dump_boundaries.PARTS]
    messages = [line for line in lines if line.part not in dump_boundaries.PARTS]
    dumps = list(filter(None, map(failure_of_dump, _dumps(chunks, of_dumps))))
    failures = _failures(dumps, messages, span.last_text_line)
    if failures:
        yield from _table_rows(failures, others)

    peaks = [
        (failure.line, failure.allocator or tables.UNNAMED_ALLOCATOR, *peak)
        for failure in failures
        if (peak := failure.sizes.get("peak_bytes"))
    ]
    limits = [
        (dump.line, dump.allocator, limit.bytes, None)
        for dump in dumps
        if dump.allocator and (limit := dump.sizes.get("limit_bytes"))
    ] + [(span.line, None, limit.bytes, device) for device, limit in devices.limits(messages)]
    yield Kind.DUMPED_PEAK, pl.DataFrame(peaks, _FOR_THE_LEDGER | {"error": pl.Int64}, orient="row")
    yield Kind.LIMIT, pl.DataFrame(limits, _FOR_THE_LEDGER | {"device": pl.Int64}, orient="row")


def _table_rows(failures: list[Failure], lines: pl.DataFrame) -> Iterator[tuple[str, pl.DataFrame]]:
    # Only the clock on a failure's first line counts, since the next line can be another rank's.
    readings = lines.select("line", "logged_at", "clock")
    rows = pl.DataFrame([failure.row() for failure in failures], tables.OOMS).drop(
        "process", "logged_at", "clock"
    )
    yield "ooms", rows.join(readings, on="line", how="left", maintain_order="left")
    listed = [(None, one.allocator, one.line, *listed) for one in failures for listed in one.listings]
    listings = pl.DataFrame(listed, tables.OOM_LISTINGS, orient="row")
    yield "oom_listings", listings.drop("process").with_columns(line="oom_line")
    for failure in failures:
        if failure.chunks is not None:
            whose = {
                "allocator": pl.lit(failure.allocator, pl.String),
                "oom_line": pl.lit(failure.line, pl.Int64),
            }
            yield "chunks", failure.chunks.with_columns(**whose)
