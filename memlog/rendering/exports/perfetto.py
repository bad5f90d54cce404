"""A run as trace events, for Perfetto."""

import json
import logging
from collections.abc import Iterator
from itertools import count
from typing import Any, TextIO

import polars as pl

from memlog.analysis.support import sampling
from memlog.analysis.support.moments import PEAK, state_at
from memlog.analysis.support.run_tables import RunTables, code_of
from memlog.schema.tables import FREED_AT, NEVER, UNATTRIBUTED

_COUNTER_POINTS, _SLICES = 100_000, 5000
_Event = dict[str, Any]


def _ledger_events(
    ledger: RunTables, peak: dict[str, Any], pid: int, tensors_pid: int, clock: pl.DataFrame
) -> Iterator[_Event]:
    def micros(rows: pl.DataFrame, column: str) -> list[float]:
        places = clock["line"].search_sorted(rows[column].fill_null(NEVER), "right").cast(pl.Int64) - 1
        return clock["ts"][places.clip(0)].to_list()

    name, unit, samples = (
        peak["allocator"],
        ledger.allocators["unit"][0],
        sampling.sample(ledger, _COUNTER_POINTS),
    )
    for at, level in zip(micros(samples.rows, "line"), samples.rows["live_bytes"], strict=True):
        yield {"ph": "C", "pid": pid, "ts": at, "name": name, "args": {unit: level}}
    code = code_of(ledger.run)
    large = ledger.allocations.filter("tracked", pl.col("bytes") >= peak["live_bytes"] / 100)
    at_peak = (pl.col("line") <= peak["line"]) & (peak["line"] < FREED_AT)
    # Where there are too many, those nearest to the peak are kept.
    blocks = (
        large.bottom_k(_SLICES, by=(pl.col("line") - peak["line"]).abs() * ~at_peak)
        .sort("line")
        .collect(engine="streaming")
    )
    for block, start, end in zip(
        blocks.rows(named=True), micros(blocks, "line"), micros(blocks, "free_line"), strict=True
    ):
        shared = {
            "pid": tensors_pid,
            "tid": tensors_pid,
            "cat": name,
            "id2": {"local": f"{block['block']:#x}"},  # Perfetto draws a plain `id` outside its process
            "name": " ".join(filter(None, (block["source"], block["op"] or UNATTRIBUTED))),
        }
        details = {unit: block["bytes"]} | {key: block[key] for key in ("dtype", "shape", "line")}
        own = {key: block[key] for key in ("source", "layer")} | {
            "code": code.get(block["source"]),
            "variable": block["variable_name"],
        }
        details |= {key: value for key, value in own.items() if value is not None}
        yield shared | {"ph": "b", "ts": start, "args": details}
        yield shared | {"ph": "e", "ts": end}
    thinned = [f"{samples.rows.height:,} of its {samples.events:,} levels, with the peak"] * (
        samples.rows.height < samples.events
    )
    if thinned := thinned + [f"the {_SLICES:,} large tensors nearest to the peak"] * (
        blocks.height == _SLICES
    ):
        logging.getLogger("memlog").warning("%s: the trace has %s.", name, " and ".join(thinned))


def _clock(events: pl.LazyFrame) -> pl.DataFrame:
    """Microseconds for each line, which never run backwards. A log without times gets one per line."""
    rows = events.select("line", "time").collect(engine="streaming")
    micros = (
        (pl.col("time").fill_null(0).clip(0).cum_max() * 1e6).round()
        if rows["time"].count()
        else pl.col("line")
    )
    return rows.select("line", ts=micros)


def _trace_events(ledgers: RunTables) -> Iterator[_Event]:
    processes = state_at(ledgers, PEAK).sort("process", "allocator").partition_by("process", as_dict=True)
    pids = count(1)
    for (process,), peaks in processes.items():
        # Tensors get a pid, and so a group, of their own: their many tracks would bury the counters.
        pid, tensors_pid = next(pids), next(pids)
        clock = _clock(ledgers.totals.filter(process=process))
        for group, title in (pid, f"process {process}"), (tensors_pid, f"process {process}: tensors"):
            yield {"ph": "M", "pid": group, "name": "process_name", "args": {"name": title}}
        for tid, ((session,), spans) in enumerate(
            ledgers.spans.filter(process=process).partition_by("session", as_dict=True).items(), 1
        ):
            yield {
                "ph": "M",
                "pid": pid,
                "tid": tid,
                "name": "thread_name",
                "args": {"name": f"steps {session or ''}".strip()},
            }
            starts, ends = (
                clock["ts"][clock["line"].search_sorted(spans[name]).clip(0, clock.height - 1)]
                for name in ("line", "end_line")
            )
            for step, start, end in zip(spans["step"], starts, ends, strict=True):
                yield {
                    "ph": "X",
                    "pid": pid,
                    "tid": tid,
                    "ts": start,
                    "dur": end - start,
                    "name": f"step {step}",
                }
        for peak in peaks.rows(named=True):
            yield from _ledger_events(ledgers.of(process, peak["allocator"]), peak, pid, tensors_pid, clock)


def write_trace(ledgers: RunTables, file: TextIO) -> None:
    if state_at(ledgers, PEAK).is_empty():
        raise ledgers.explain_lack("a trace")
    file.write('{"displayTimeUnit": "ms", "traceEvents": [')
    for number, event in enumerate(_trace_events(ledgers)):
        file.write(("," if number else "") + "\n" + json.dumps(event, separators=(",", ":")))
    file.write("\n]}\n")
