"""What stands out among many runs or ranks, in sentences."""

from collections.abc import Iterator
from datetime import datetime

import polars as pl

from memlog.analysis.oom.holders import Row
from memlog.schema.basis import Basis
from memlog.text import amount, binary_size, counted, duration

_NAMED = 5


def rank_name(row: Row, rows: pl.DataFrame) -> str:
    has_several = rows.filter(run=row["run"])["process"].n_unique() > 1
    return f"{row['run']}" + f" (process {row['process']})" * has_several


def _ranks(rows: pl.DataFrame) -> int:
    return rows.select("run", "process").n_unique()


def _outliers(rows: pl.DataFrame, column: str, verb: str) -> Iterator[str]:
    found = rows.filter("outlier").sort(pl.col("vs_median").log().abs(), descending=True)
    for row in found.head(_NAMED).rows(named=True):
        ratio = f", {row['vs_median']:.2f} times the median" if row["vs_median"] is not None else ""
        size = amount(row[column], row.get("unit", "bytes"))
        yield f"Outlier: {rank_name(row, rows)} {verb} {size} on {row['allocator']}{ratio}."
    if found.height > _NAMED:
        yield f"There are {found.height - _NAMED:,} more outliers."


def peak_findings(rows: pl.DataFrame, noun: str = "rank") -> Iterator[str]:
    """The highest peak and the outliers, in sentences. `rows` have their units merged."""
    if not (known := rows.filter(pl.col("peak_bytes").is_not_null())).height:
        yield "None of these logs can give a peak."
        return
    row = known.sort(pl.col("unit") == "bytes", "peak_bytes", descending=True, maintain_order=True).row(
        0, named=True
    )
    highest = f"{'at least ' * (row['basis'] == Basis.LOWER_BOUND)}{amount(row['peak_bytes'], row['unit'])}"
    yield (
        f"Of {counted(_ranks(rows), noun)}, {rank_name(row, rows)} has the highest peak: {highest} on "
        f"{row['allocator']}."
    )
    yield from list(_outliers(rows, "peak_bytes", "peaks at")) or ["None is an outlier."] * (
        _ranks(known) > 2
    )


def first_failure(rows: pl.DataFrame) -> Iterator[str]:
    fatal = rows.filter("fatal")
    if fatal.is_empty():
        return
    first = fatal.filter("failed_first")
    if first.is_empty():
        yield "Which failed first cannot be told: their failures have no times on one clock."
        return
    row = first.row(0, named=True)
    request = f", asking for {binary_size(row['requested_bytes'])}" if row["requested_bytes"] else ""
    others = f" It is tied with {counted(first.height - 1, 'other')}." * (first.height > 1)
    later = fatal.filter(~pl.col("failed_first"), clock=row["clock"] or "")["logged_at"].sort()
    lead = ""
    if len(later) and not others and later[0] > row["logged_at"]:
        seconds = (
            datetime.fromisoformat(later[0]) - datetime.fromisoformat(row["logged_at"])
        ).total_seconds()
        lead = f" The next followed {duration(seconds)} later, by each machine's own clock."
    yield f"{rank_name(row, rows)} failed first ({row['verdict']}{request}).{others}{lead}"
    if untimed := fatal["failed_first"].null_count():
        yield f"But {counted(untimed, 'failure')} without a time may have come before it."


def oom_findings(rows: pl.DataFrame, noun: str = "rank") -> Iterator[str]:
    failed, open_ended, troubled = (
        _ranks(rows.filter(pl.col("outcome").is_in(outcomes)))
        for outcomes in (["fatal"], ["fatal", "unknown"], ["fatal", "unknown", "survived"])
    )
    guessed = failed - _ranks(rows.filter("fatal", ~pl.col("guessed")))
    survivors = (
        f" ({guessed:,} by a guess)" * bool(guessed)
        + f", {open_ended - failed:,} had a failure whose outcome is unknown" * (open_ended > failed)
        + f", and {troubled - open_ended:,} went on after a failed request" * (troubled > open_ended)
    )
    yield (
        f"Of {counted(_ranks(rows), noun)}, {f'{failed:,}' if failed else 'none'} ran out of "
        f"memory{survivors}."
    )
    yield from first_failure(rows)
    yield from _outliers(rows, "in_use_bytes", "had in use")
