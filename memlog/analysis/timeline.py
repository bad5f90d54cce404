"""How did memory use develop?"""

import polars as pl

from memlog.analysis.ledgers import Ledgers
from memlog.errors import MemlogError
from memlog.tables import LEDGER

AXES = ("time", "event")
_KEPT_PER_SLICE = 4


def timeline(ledgers: Ledgers) -> pl.DataFrame:
    """A row per event, by ledger and then in log order."""
    ledger_rows = []
    for process, allocator in ledgers.allocators.select(LEDGER).rows():
        rows = ledgers.totals.filter(process=process, allocator=allocator).select(
            *LEDGER,
            # Threads write slightly out of order, and a few records have no time of their own.
            time=pl.col("time").cum_max().forward_fill().backward_fill(),
            event=pl.int_range(1, pl.len() + 1),
            line="line",
            live_bytes="live_bytes",
            live_count="live_count",
        )
        ledger_rows.append(rows.collect())
    series = pl.concat(ledger_rows)
    if series.is_empty():
        raise ledgers.explain_lack("a timeline")
    return series


def choose_axis(series: pl.DataFrame, axis: str | None) -> str:
    has_time = series["time"].null_count() == 0
    if axis is None:
        return "time" if has_time and series["time"].n_unique() > 1 else "event"
    if axis not in AXES:
        raise MemlogError(f"There is no axis {axis!r}. Choose from: {', '.join(AXES)}.")
    if axis == "time" and not has_time:
        raise MemlogError("This log has no timestamps. Use the event axis.")
    return axis


def thin(series: pl.DataFrame, points: int, axis: str) -> pl.DataFrame:
    """At most `points` rows per ledger, which always include its peak.

    Each slice of the axis keeps its lowest, highest and last level, and its highest count.
    """
    if points < 1:
        raise MemlogError("The number of points must be 1 or more.")
    slices = max(1, min(points, series.height) // _KEPT_PER_SLICE)
    x, level = pl.col(axis), pl.col("live_bytes")
    position = ((x - x.min()) / (x.max() - x.min())).fill_nan(0)
    extremes = [level.arg_max(), pl.len() - 1, level.arg_min(), pl.col("live_count").arg_max()][:points]
    thinned = []
    for rows in series.partition_by(LEDGER):
        if rows.height <= points:
            thinned.append(rows)
            continue
        grouped = rows.group_by((position * slices).floor().clip(0, slices - 1).alias("slice"))
        kept = grouped.agg(pl.col("event").get(index).alias(str(n)) for n, index in enumerate(extremes))
        thinned.append(rows.filter(pl.col("event").is_in(pl.concat(kept.drop("slice")).implode())))
    return pl.concat(thinned)
