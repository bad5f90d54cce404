"""Prepares a batch's records for the ledger's loop, doing in polars whatever needs no state."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise, repeat

import polars as pl

from memlog.ledger import conventions
from memlog.ledger.process import Process
from memlog.records import FIELD_TYPES, Kind, Records

_WHERE = ("line", "time", "thread", "allocator")
_TENSOR = ("requested_bytes", "bytes", "allocation_id", "address", "op", "step", "dtype", "shape")
_BLOCK = ("allocator", "allocation_id", "address")

# The method that takes each kind of record, and the columns that are its arguments.
_HANDLERS: dict[Kind, tuple[Callable[..., None], tuple[str, ...]]] = {
    Kind.REGION_ADDED: (Process.region_added, ("address", "end_address")),
    Kind.REGION_RELEASED: (Process.region_released, ("address",)),
    Kind.REPORTED_PEAK: (Process.reported_peak, ("allocator", "bytes")),
    Kind.REQUESTED: (Process.requested, (*_WHERE, "requested_bytes")),
    Kind.GRANTED: (Process.granted, (*_WHERE, "requested_bytes", "address")),
    Kind.REFUSED: (Process.refused, ("allocator", "bytes")),
    Kind.RETURNED: (Process.returned, (*_WHERE, "requested_bytes")),
    Kind.TENSOR_ALLOCATED: (Process.allocation_recorded, (*_WHERE, *_TENSOR)),
    Kind.RAW_ALLOCATED: (Process.allocation_recorded, (*_WHERE, *_TENSOR)),
    Kind.TENSOR_OUTPUT: (Process.output_recorded, ("line", "allocator", *_TENSOR, "is_read")),
    Kind.TENSOR_FREED: (Process.tensor_freed, (*_WHERE, "allocation_id")),
    Kind.RAW_FREED: (Process.raw_freed, (*_WHERE, "allocation_id", "op", "deferred")),
    Kind.OP_DISPATCHED: (Process.op_dispatched, ("line", "thread", "op")),
    Kind.CALL_RETURNED: (Process.call_returned, ("thread", "op")),
    Kind.STEP_STARTED: (Process.step_started, ("line",)),
}


@dataclass(frozen=True)
class Script:
    """A stretch of records that belongs to one process."""

    new_pool: str | None  # the allocator whose creation starts the stretch
    calls: list[tuple[Callable[..., None], pl.DataFrame]]
    order: pl.Series  # for each record in line order, its index into `calls`

    def play(self, process: Process) -> None:
        # Each `next` makes one call, with that kind's next row.
        pending = [
            map(handler, repeat(process), *(column.to_list() for column in arguments))
            for handler, arguments in self.calls
        ]
        for index in self.order.to_list():
            next(pending[index])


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
    """Adds the fields that a format lacks, and drops records that are about no memory."""
    fields = _HANDLERS[kind][1]
    absent = [name for name in fields if name in FIELD_TYPES and name not in frame.columns]
    rows = frame.lazy().with_columns(pl.lit(None, FIELD_TYPES[name]).alias(name) for name in absent)
    if "allocator" in fields:
        rows = rows.filter(~pl.col("allocator").is_in(conventions.NOT_ALLOCATORS))
    if "step" in fields:
        is_step = ~pl.col("step").is_between(*conventions.MARKER_STEPS)
        rows = rows.filter(pl.col("requested_bytes") > 0).with_columns(step=pl.when(is_step).then("step"))
    return rows.collect(engine="in-memory")


def _informative_outputs(outputs: pl.DataFrame, allocations: pl.DataFrame | None) -> pl.DataFrame:
    """Drops the output records that could change nothing, which is nearly all of them."""
    op = pl.col("op")
    rows = outputs.lazy().drop_nulls(["allocation_id", "op"])
    rows = rows.with_columns(is_read=op.str.contains(conventions.VARIABLE_READ))
    if allocations is not None:
        settled = allocations.lazy().filter(
            pl.col("step").is_not_null(),
            pl.col("dtype").is_not_null(),
            ~op.str.contains(conventions.INITIALIZER),
            ~op.str.starts_with(conventions.UNKNOWN_KERNEL),
        )
        settled = settled.select(*_BLOCK, is_read=pl.lit(False))
        rows = rows.join(settled, on=[*_BLOCK, "is_read"], how="anti", maintain_order="left")
    # Which step an initializer's block is output in matters. Which step a read is in does not.
    identity = pl.struct(*_BLOCK, "op", pl.when(~pl.col("is_read")).then("step").alias("step"))
    return rows.filter(identity.is_first_distinct()).collect(engine="in-memory")


def _script(new_pool: str | None, records: Records) -> Script:
    if Kind.TENSOR_OUTPUT in records:
        outputs = _informative_outputs(records[Kind.TENSOR_OUTPUT], records.get(Kind.TENSOR_ALLOCATED))
        records = records | {Kind.TENSOR_OUTPUT: outputs}
    if Kind.REQUESTED in records and Kind.GRANTED in records:
        # Once an allocator has printed an address, its requests add nothing.
        first_grants = records[Kind.GRANTED].unique("allocator", keep="first").select("allocator", "line")
        first_grant = pl.col("allocator").replace_strict(*first_grants, default=None, return_dtype=pl.Int64)
        records = records | {Kind.REQUESTED: records[Kind.REQUESTED].remove(pl.col("line") > first_grant)}
    calls = [(_HANDLERS[kind][0], frame[list(_HANDLERS[kind][1])]) for kind, frame in records.items()]
    turns = [
        frame.select("line", index=pl.lit(index, pl.UInt8)) for index, frame in enumerate(records.values())
    ]
    order = pl.concat(turns).sort("line")["index"] if turns else pl.Series(dtype=pl.UInt8)
    return Script(new_pool, calls, order)
