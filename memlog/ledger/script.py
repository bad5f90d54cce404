"""Prepares a batch's records for the ledger's loop, doing in polars whatever needs no state."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise, repeat

import polars as pl

from memlog import conventions
from memlog.ledger.process import Process
from memlog.ledger.shortcut import mark_settled
from memlog.records import FIELD_TYPES, Kind, Records

_Handler = tuple[Callable[..., None], tuple[str, ...]]

_WHERE = ("line", "time", "thread", "allocator")
_TENSOR = ("requested_bytes", "bytes", "allocation_id", "address", "op", "step", "dtype", "shape")
_GRANT = (*_WHERE, "requested_bytes", "address", "skipped")

# The method that takes each kind of record, and the columns that are its arguments.
_HANDLERS: dict[Kind, _Handler] = {
    Kind.REGION_ADDED: (Process.region_added, ("address", "end_address")),
    Kind.REGION_RELEASED: (Process.region_released, ("address",)),
    Kind.REPORTED_PEAK: (Process.reported_peak, ("allocator", "bytes")),
    Kind.REQUESTED: (Process.requested, (*_WHERE, "requested_bytes")),
    Kind.GRANTED: (Process.granted, (*_GRANT, "has_record")),
    Kind.REFUSED: (Process.refused, ("allocator", "bytes")),
    Kind.RETURNED: (Process.returned, (*_WHERE, "requested_bytes")),
    Kind.TENSOR_ALLOCATED: (Process.allocation_recorded, (*_WHERE, *_TENSOR)),
    Kind.RAW_ALLOCATED: (Process.allocation_recorded, (*_WHERE, *_TENSOR)),
    Kind.TENSOR_OUTPUT: (Process.output_recorded, ("line", "allocator", *_TENSOR)),
    Kind.TENSOR_FREED: (Process.tensor_freed, (*_WHERE, "allocation_id")),
    Kind.RAW_FREED: (Process.raw_freed, (*_WHERE, "allocation_id", "op", "deferred")),
    Kind.OP_DISPATCHED: (Process.op_dispatched, ("line", "thread", "op")),
    Kind.CALL_RETURNED: (Process.call_returned, ("thread", "op")),
    Kind.STEP_STARTED: (Process.step_started, ("line",)),
}
_SETTLED: _Handler = Process.settled_elsewhere, (*_GRANT, "op")
_SETTLED_LINE = {
    Kind.TENSOR_ALLOCATED: "record_line",
    Kind.TENSOR_FREED: "announced_line",
    Kind.RETURNED: "free_line",
}


@dataclass
class Script:
    """A stretch of records that belongs to one process."""

    new_pool: str | None  # the allocator whose creation starts the stretch
    settled: dict[str, pl.DataFrame] = field(default_factory=dict)  # finished blocks, by allocator
    _calls: list[tuple[_Handler, pl.DataFrame]] = field(default_factory=list)

    def add(self, handler: _Handler, rows: pl.DataFrame) -> None:
        if rows.height:
            self._calls.append((handler, rows))

    def play(self, process: Process) -> None:
        """Calls each record's handler, in line order."""
        if not self._calls:
            return
        # Each `next` makes one call, with that handler's next row.
        pending = [
            map(method, repeat(process), *(rows[name].to_list() for name in arguments))
            for (method, arguments), rows in self._calls
        ]
        turns = pl.concat(rows.lazy().select("line", turn=turn) for turn, (_, rows) in enumerate(self._calls))
        for turn in turns.sort("line").collect(engine="in-memory")["turn"].to_list():
            next(pending[turn])


def write_scripts(records: Records) -> Iterator[Script]:
    """Cuts the batch wherever a pool is created, since a new process may start there."""
    usable = {kind: _usable(kind, frame) for kind, frame in records.items() if kind in _HANDLERS}
    if Kind.POOL_CREATED not in records:
        yield _script(None, usable)
        return
    cuts = [(0, None), *records[Kind.POOL_CREATED].select("line", "allocator").rows(), (1 << 62, None)]
    for (start, new_pool), (end, _) in pairwise(cuts):
        within = pl.col("line").is_between(start, end)
        yield _script(new_pool, {kind: frame.filter(within) for kind, frame in usable.items()})


def _usable(kind: Kind, frame: pl.DataFrame) -> pl.DataFrame:
    """Adds the fields that a format lacks, and drops records that are about no block."""
    fields = _HANDLERS[kind][1]
    absent = [name for name in fields if name in FIELD_TYPES and name not in frame.columns]
    rows = frame.lazy().with_columns(pl.lit(None, FIELD_TYPES[name]).alias(name) for name in absent)
    if "allocator" in fields:
        rows = rows.filter(~pl.col("allocator").is_in(conventions.NOT_ALLOCATORS))
    if "step" in fields:
        is_step = ~pl.col("step").is_between(*conventions.MARKER_STEPS)
        rows = rows.filter(pl.col("requested_bytes") > 0).with_columns(step=pl.when(is_step).then("step"))
    if kind is Kind.TENSOR_OUTPUT:
        rows = rows.drop_nulls(["allocation_id", "op"])
    return rows.collect(engine="in-memory")


def _script(new_pool: str | None, records: Records) -> Script:
    script = Script(new_pool)
    by_allocator: dict[str, Records] = {}
    for kind, frame in records.items():
        if "allocator" not in _HANDLERS[kind][1]:
            script.add(_HANDLERS[kind], frame)
            continue
        for (allocator,), rows in frame.partition_by("allocator", as_dict=True).items():
            by_allocator.setdefault(allocator, {})[kind] = rows
    dispatches = records[Kind.OP_DISPATCHED]["line"] if Kind.OP_DISPATCHED in records else None
    for allocator, own in by_allocator.items():
        if Kind.GRANTED in own:
            own = _take_shortcuts(script, allocator, own, dispatches)
        for kind, rows in own.items():
            script.add(_HANDLERS[kind], rows)
    return script


def _take_shortcuts(
    script: Script, allocator: str, records: Records, dispatches: pl.Series | None
) -> Records:
    """Returns the records of one allocator that the loop still needs."""
    records = dict(records)
    if Kind.REQUESTED in records:
        # Once an allocator has printed an address, its requests add nothing.
        records[Kind.REQUESTED] = records[Kind.REQUESTED].filter(
            pl.col("line") < records[Kind.GRANTED]["line"][0]
        )
    dispatches = pl.Series(dtype=pl.Int64) if dispatches is None else dispatches
    grants = None if allocator == conventions.WRAPPED_POOL else mark_settled(records, dispatches)
    if grants is None:
        return records | {Kind.GRANTED: records[Kind.GRANTED].with_columns(skipped=0, has_record=False)}
    settled = script.settled[allocator] = grants.filter("settled")
    heard = grants.filter(~pl.col("settled") | pl.col("noted"))
    heard = heard.with_columns(skipped=pl.col("position") - pl.col("position").shift(fill_value=-1) - 1)
    script.add(_SETTLED, heard.filter("settled"))
    records[Kind.GRANTED] = heard.filter(~pl.col("settled"))
    for kind, column in _SETTLED_LINE.items():
        records[kind] = records[kind].filter(~pl.col("line").is_in(settled[column].implode()))
    return records
