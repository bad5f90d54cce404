"""The vocabulary that parsers speak and the ledger understands.

A parser says which kind of record a line is and fills in the fields that its format has. The others
are null. Every record also has `line`, `time` (seconds into the log) and `thread`.
"""

from collections.abc import Mapping
from enum import StrEnum

import polars as pl


class Kind(StrEnum):
    # From a pooling allocator, which reports every block and names none.
    POOL_CREATED = "pool_created"
    REGION_ADDED = "region_added"
    REGION_RELEASED = "region_released"
    REQUESTED = "requested"
    GRANTED = "granted"
    REFUSED = "refused"
    RETURNED = "returned"
    REPORTED_PEAK = "reported_peak"
    # From the owners of the blocks, which know names and miss some blocks.
    TENSOR_ALLOCATED = "tensor_allocated"
    TENSOR_OUTPUT = "tensor_output"
    TENSOR_FREED = "tensor_freed"
    RAW_ALLOCATED = "raw_allocated"
    RAW_FREED = "raw_freed"
    # What the program is doing.
    STEP_STARTED = "step_started"
    OP_DISPATCHED = "op_dispatched"
    CALL_RETURNED = "call_returned"


FIELD_TYPES: Mapping[str, type[pl.DataType]] = {
    "line": pl.Int64,
    "time": pl.Float64,
    "thread": pl.Int64,
    "allocator": pl.String,
    "address": pl.Int64,
    "end_address": pl.Int64,
    "bytes": pl.Int64,
    "requested_bytes": pl.Int64,
    "allocation_id": pl.Int64,
    "deferred": pl.Boolean,
    "op": pl.String,
    "step": pl.Int64,
    "dtype": pl.String,
    "shape": pl.String,
}

# Each frame is in line order.
Records = dict[Kind, pl.DataFrame]
