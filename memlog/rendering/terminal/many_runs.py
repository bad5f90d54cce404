"""Many runs as a table with a row for each rank, and in sentences what stands out."""

import shlex
from collections.abc import Iterable

import polars as pl
from rich.text import Text

from memlog.analysis.support.units import merged
from memlog.rendering.formats import Format
from memlog.rendering.rank_sentences import first_failure, oom_findings, peak_findings
from memlog.rendering.terminal import console
from memlog.rendering.terminal.tables import print_rows
from memlog.schema.basis import Basis
from memlog.text import listed, printable


def _marks(*flags: str) -> pl.Expr:
    words = (pl.when(flag).then(pl.lit(flag.replace("_", " "))) for flag in flags)
    return pl.concat_str(words, separator=", ", ignore_nulls=True).alias("note")


def peak_rows(rows: pl.DataFrame) -> pl.DataFrame:
    sizes = pl.col("^peak_(bytes|elements)$")
    return rows.select("run", "process", "allocator", sizes, "basis", "vs_median", _marks("outlier"))


def oom_rows(rows: pl.DataFrame) -> pl.DataFrame:
    figures = pl.col("requested_bytes", "in_use_bytes", "limit_bytes")
    clock = pl.col("logged_at").str.slice(len("2000-01-01T"), len("00:00:00.000"))
    return rows.select(
        "run", "process", "allocator", "fatal", "verdict", figures, clock, _marks("failed_first", "outlier")
    )


def _print(rows: pl.DataFrame, shown: pl.DataFrame, findings: Iterable[str], format: Format) -> None:
    print_rows(shown if format is Format.TABLE else rows, format)
    if format is Format.TABLE:
        console.results().print(Text("\n".join(["", *map(printable, findings)]), "bold"), soft_wrap=True)
    else:
        console.note(" ".join(findings))


def print_rank_peaks(rows: pl.DataFrame, incidents: pl.DataFrame | None, format: Format) -> None:
    findings = [*peak_findings(merged(rows)), *(() if incidents is None else first_failure(incidents))]
    _print(rows, peak_rows(rows), findings, format)


def print_rank_incidents(rows: pl.DataFrame, format: Format) -> None:
    _print(rows, oom_rows(rows), oom_findings(rows), format)


def point_to_the_worst(incidents: pl.DataFrame) -> None:
    worst = incidents.drop_nulls("verdict").sort(
        pl.col("failed_first").fill_null(False), "fatal", descending=True, maintain_order=True
    )
    if worst.height:
        console.note(f"For the diagnosis, run: memlog oom {shlex.quote(worst['run'][0])}")


def warn_of_doubtful_peaks(peaks: pl.DataFrame) -> None:
    """Gives the basis that a breakdown's rows do not show, where it is a poor one."""
    doubtful = peaks.filter(pl.col("basis").is_in([Basis.LOWER_BOUND.value, Basis.MISMATCH.value]))
    for (basis,), rows in doubtful.partition_by("basis", as_dict=True).items():
        names = rows["run"].unique(maintain_order=True).to_list()
        console.warn(f"{listed(names)}: the peak has the basis {basis}, so these rows may be off.")
