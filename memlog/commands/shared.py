"""Steps that several commands share."""

from pathlib import Path

import polars as pl

import memlog
from memlog.advice import HOW_TO_RECORD
from memlog.analysis.breakdown import UNATTRIBUTED
from memlog.commands.options import ROWS_ON_SCREEN, Format
from memlog.conventions import PLAIN_CPU
from memlog.rendering import console, screens
from memlog.rendering.formats import WRITERS
from memlog.rendering.words import ledger_name
from memlog.run import Run
from memlog.tables import LEDGER

_FULLY_TRACED = ("verified", "reconstructed", "mismatch")
_UNNAMED_SHARE_TO_EXPLAIN = 0.2


def open_run(run: str | None, data: Path | None) -> Run:
    with console.progress_bar(run or "") as progress:
        return memlog.open(run, data=data, progress=progress)


def print_rows(rows: pl.DataFrame, format: Format) -> None:
    screen = console.results()
    if format is Format.TABLE:
        screen.print(screens.plain_table(rows))
    else:
        WRITERS[format](rows)


def rows_to_show(top: int | None, format: Format) -> int | None:
    return ROWS_ON_SCREEN if top is None and format is Format.TABLE else top


def print_caveats(run: Run, peaks: pl.DataFrame) -> None:
    """Says what the log lacks for the allocators in `peaks`, and how to record one that lacks nothing."""
    for warning in run.warnings:
        console.warn(warning)
    for row in peaks.join(run.allocators.collect(), on=LEDGER, maintain_order="left").rows(named=True):
        name = ledger_name(row, peaks)
        if row["basis"] == "mismatch":
            console.warn(
                f"{name}: the events give a peak of {row['peak_bytes']:,} bytes, and the allocator reports "
                f"{row['reported_peak_bytes']:,}. Trust the allocator's figure."
            )
        if row["notes"]:
            console.note(f"{name}: {' '.join(row['notes'])}")
    # The plain `cpu` allocator beside a traced GPU has no better log to be had.
    lacking = peaks.filter(~pl.col("basis").is_in(_FULLY_TRACED))
    if lacking.height == peaks.height or (lacking["allocator"] != PLAIN_CPU).any():
        console.note(HOW_TO_RECORD)


def explain_breakdown(rows: pl.DataFrame, by: str) -> None:
    if rows.filter(pl.col(by) == UNATTRIBUTED)["bytes"].sum() <= _UNNAMED_SHARE_TO_EXPLAIN * int(
        rows["bytes"].sum()
    ):
        return
    if by in ("dtype", "shape"):
        console.note(f"Only a tensor record gives a block's {by}, and eager ops and XLA programs write none.")
    else:
        console.note(
            "Much of this memory has no name. Names need log_memory=2 and execute=1 in TF_CPP_VMODULE, "
            "and asynchronous eager execution gives none."
        )
