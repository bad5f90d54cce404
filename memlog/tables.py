"""The tables of a run. Their columns are part of the stored format: see docs/tables.md."""

from collections.abc import Mapping
from enum import StrEnum

import polars as pl

# Each process and allocator has its own ledger, and figures are never added across ledgers.
LEDGER = ("process", "allocator")


class Coverage(StrEnum):
    """How much of an allocator's activity its events hold."""

    COMPLETE = "complete"
    PARTIAL = "partial"  # some allocations, or their real sizes, are missing
    CUT_SHORT = "cut_short"  # the log stops in the middle of the job
    UNPAIRED = "unpaired"  # frees cannot be paired with allocations
    NONE = "none"


EVENTS = pl.Schema(
    {
        "line": pl.Int64,
        "time": pl.Float64,
        "process": pl.String,
        "allocator": pl.String,
        "kind": pl.String,
        "block": pl.Int64,
        "bytes": pl.Int64,
        "live_bytes": pl.Int64,
        "live_count": pl.Int64,
    }
)

ALLOCATIONS = pl.Schema(
    {
        "block": pl.Int64,
        "process": pl.String,
        "allocator": pl.String,
        "line": pl.Int64,
        "time": pl.Float64,
        "free_line": pl.Int64,
        "free_time": pl.Float64,
        "tracked": pl.Boolean,
        "bytes": pl.Int64,
        "requested_bytes": pl.Int64,
        "address": pl.Int64,
        "thread": pl.Int64,
        "op": pl.String,
        "scope": pl.String,
        "allocated_by": pl.String,
        "dtype": pl.String,
        "shape": pl.String,
        "step": pl.Int64,
        "variable": pl.Boolean,
        "long_lived": pl.Boolean,
    }
)

ALLOCATORS = pl.Schema(
    {
        "process": pl.String(),
        "allocator": pl.String(),
        "coverage": pl.String(),
        "reported_peak_bytes": pl.Int64(),
        "notes": pl.List(pl.String),
    }
)

PROBLEMS = pl.Schema({"line": pl.Int64, "reason": pl.String, "text": pl.String})

SCHEMAS: Mapping[str, pl.Schema] = {
    "events": EVENTS,
    "allocations": ALLOCATIONS,
    "allocators": ALLOCATORS,
    "problems": PROBLEMS,
}
