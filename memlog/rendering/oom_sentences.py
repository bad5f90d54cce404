"""The sentences that say whether a job survived, or that nothing is known to have failed."""

from collections.abc import Sequence

import polars as pl

from memlog.analysis.oom import verdicts
from memlog.analysis.oom.holders import Row
from memlog.hints import LOOKED_FOR
from memlog.rendering.cells import benchmark_name
from memlog.rendering.document import Block, Bullets, Paragraph
from memlog.schema.tables import FailureKind, Program, Status
from memlog.text import counted, listed

_SUSPECTS_SHOWN = 5
_SHOWN_CHARACTERS = 200


def outcome(incidents: list[Row], notices: pl.DataFrame) -> Paragraph:
    """Whether the job died of these incidents, went on, or may have done either."""
    fatal = sorted((one for one in incidents if one["fatal"]), key=lambda one: one["guessed"])
    if fatal and not fatal[0]["guessed"]:
        return Paragraph("Fatal: the job ran out of memory.", "bold red")
    if fatal and fatal[0]["kind"] == FailureKind.KILL:
        after = ", after large allocations of host memory" * bool((notices["line"] < fatal[0]["line"]).any())
        return Paragraph(
            f"Fatal: the job was killed on line {fatal[0]['line']:,}{after}, most likely for lack of RAM. "
            "That is a guess.",
            "bold red",
        )
    if fatal:
        return Paragraph(
            "Fatal: the job failed, most likely for lack of memory. That is a guess.", "bold red"
        )
    last = max(incidents, key=lambda incident: incident["later_error_line"] or 0)
    error = last["later_error"] and f"{last['later_error']}, on line {last['later_error_line']:,}"
    if any(incident["outcome"] == verdicts.UNKNOWN for incident in incidents):
        then = f" Next comes {error}, which may be its result." if error else ""
        return Paragraph(
            "Outcome unknown: after this, the log shows neither that the job went on nor that it died of "
            f"it.{then}",
            "bold yellow",
        )
    if all(incident["later_error"] for incident in incidents):
        return Paragraph(
            f"Not fatal: the job survived its failed requests. It later met something else: {error}.",
            "bold yellow",
        )
    if line := max(incident["went_on_line"] or 0 for incident in incidents):
        return Paragraph(
            f"Not fatal: the job survived its failed requests, and was still at work on line {line:,}.",
            "bold green",
        )
    return Paragraph("Not fatal: the allocator says that it could do without this memory.", "bold green")


def among_benchmarks(rows: pl.DataFrame) -> Paragraph | None:
    """The outcome of a log of several jobs, some of which did not fail. Keras' fits can all be one job's."""
    jobs = rows.filter(~pl.col("benchmark").is_in([Program.KERAS_FIT.value, Program.KERAS_INFERENCE.value]))
    failed = jobs.filter(status=Status.OOM.value)
    if failed.height in (0, jobs.height):
        return None
    names = [benchmark_name(row) for row in failed.rows(named=True)]
    return Paragraph(
        f"{failed.height:,} of the {jobs.height:,} runs in this log ran out of memory: {listed(names, 3)}.",
        "bold red",
    )


def none_found(last_error: str | None) -> list[Block]:
    ending = [Paragraph(f"The log ends with another error: {last_error}.")] if last_error else []
    return [Paragraph("Out-of-memory incidents: none in this log.", "bold"), Paragraph(LOOKED_FOR), *ending]


def about_suspects(suspects: Sequence[tuple[int, str]]) -> list[Block]:
    """The lines that sound like a failure, as they are."""
    if not suspects:
        return []
    lines = suspects[:_SUSPECTS_SHOWN]
    look = "looks" if len(suspects) == 1 else "look"
    return [
        Paragraph(
            f"Can't tell: {counted(len(suspects), 'line')} {look} like a memory failure, in words from "
            "which "
            "memlog can give no diagnosis.",
            "bold yellow",
        ),
        Bullets("", [f"Line {line:,}: {text[:_SHOWN_CHARACTERS]}" for line, text in lines]),
    ]
