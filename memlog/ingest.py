"""The pipeline from a log's bytes to its tables: reading, parsers, ledger."""

import shutil
from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from memlog import tables
from memlog.advice import HOW_TO_RECORD
from memlog.errors import NotALogError
from memlog.ledger.ledger import Ledger
from memlog.ledger.script import write_scripts
from memlog.parsers.engine import Engine, Matches
from memlog.parsers.prefix import PREFIX_START
from memlog.parsers.registry import select_parsers
from memlog.reading import lines
from memlog.reading.lines import Batch, read_batches
from memlog.reading.source import Source
from memlog.reading.text import Text
from memlog.store.parts import PartWriter

_BATCHES_AHEAD = 3
_EXCERPT_CHARACTERS = 500
_TENSORFLOW_LINE = r"\.(?:cc|h):[0-9]+\] |(?i:tensorflow):"


@dataclass(frozen=True)
class Outcome:
    parsers: list[str]
    counts: dict[str, int]
    warnings: list[str]


def _matched(text: Text, engine: Engine) -> Generator[tuple[Batch, Matches]]:
    """Polars works without the interpreter's lock, so threads match ahead while the ledger catches up."""
    batches = read_batches(text)

    def match(reading: Future[Batch | None]) -> tuple[Batch, Matches] | None:
        batch = reading.result()
        return (batch, engine.match(batch.lines)) if batch else None

    with ThreadPoolExecutor(1) as reader, ThreadPoolExecutor(_BATCHES_AHEAD) as workers:
        pending = deque[Future[tuple[Batch, Matches] | None]]()
        while True:
            while len(pending) <= _BATCHES_AHEAD:
                pending.append(workers.submit(match, reader.submit(next, batches, None)))
            if (result := pending.popleft().result()) is None:
                return
            yield result


def _problems(batch: Batch, matches: Matches, from_ledger: pl.DataFrame) -> pl.DataFrame:
    overlong = f"line over {lines.MAX_LINE_BYTES >> 20} MiB", pl.Series(batch.overlong, dtype=pl.Int64)
    found = [
        pl.DataFrame({"line": numbers}).with_columns(reason=pl.lit(reason))
        for reason, numbers in (*matches.malformed, overlong)
        if len(numbers)
    ]
    problems = pl.concat([from_ledger, *found]).sort("line")
    if problems.is_empty():
        return tables.PROBLEMS.to_frame()
    problems = problems.join(batch.lines, on="line", how="left", maintain_order="left")
    return problems.with_columns(pl.col("text").str.head(_EXCERPT_CHARACTERS))


def _ends_mid_line(batch: Batch, matches: Matches, problems: pl.DataFrame) -> bool:
    """A last line that merely lacks its line end, and is whole, does not count."""
    if not batch.unterminated:
        return False
    is_fragment = not matches.fields and batch.lines["text"].str.contains(PREFIX_START).any()
    return is_fragment or problems["text"].is_not_null().any()


def _nothing_found(
    source: Source, text: Text, forced: Sequence[str], from_tensorflow: bool, problem: str | None
) -> NotALogError:
    if problem:
        cause = f"has no memory line that can be used. The first that comes close is {problem}"
    elif text.looks_binary:
        return NotALogError(
            f"{source.label} is a binary file. Give memlog the job's standard error, as text."
        )
    elif forced:
        return NotALogError(
            f"{source.label} has no memory lines for {', '.join(forced)}. Try without --parser."
        )
    elif from_tensorflow:
        cause = "is a TensorFlow log without memory lines: allocation tracing was off."
    else:
        cause = "is not a TensorFlow memory log: no parser recognises any of its lines."
    if source.damage:
        cause += f" It is also a damaged archive ({source.damage})."
    return NotALogError(f"{source.label} {cause}\n\n{HOW_TO_RECORD}")


def ingest(source: Source, forced_parsers: Sequence[str], directory: Path) -> Outcome:
    """Writes the log's tables into `directory`."""
    parsers = select_parsers(forced_parsers)
    text, engine = Text(source, lines.PIECE_BYTES), Engine(parsers)
    scratch = directory / "scratch"
    ledger, writer = Ledger(scratch), PartWriter(directory)
    line_count, from_tensorflow, first_problem = 0, False, None
    used: set[str] = set()
    unterminated = cut = False
    with closing(_matched(text, engine)) as batches:
        for batch, matches in batches:
            ledger.apply(write_scripts(engine.records(matches)))
            used |= matches.parsers
            problems = _problems(batch, matches, ledger.take_problems())
            writer.add("problems", problems)
            line_count += batch.lines.height
            unterminated, cut = batch.unterminated, _ends_mid_line(batch, matches, problems)
            from_tensorflow = from_tensorflow or batch.lines["text"].str.contains(_TENSORFLOW_LINE).any()
            if problems.height and not first_problem:
                first_problem = "line {}, a {}:\n\n  {}".format(*problems.row(0))

    ledger.finish()
    writer.add("problems", ledger.take_problems().with_columns(text=None))
    writer.add_all(ledger.tables(line_count))
    still_running = ledger.ends_while_running()
    cut = cut or bool(source.damage) or (unterminated and still_running)
    writer.add("allocators", ledger.allocators(cut))
    shutil.rmtree(scratch, ignore_errors=True)
    if not writer.rows["allocators"]:
        raise _nothing_found(source, text, forced_parsers, from_tensorflow, first_problem)
    writer.close()

    warnings = []
    if ledger.lacks_start():
        warnings.append(
            "The log is cut at the start: blocks allocated before it are missing, or counted late."
        )
    if source.damage:
        warnings.append(f"The log is cut at the end: its archive is truncated or damaged ({source.damage}).")
    elif cut:
        warnings.append("The log is cut at the end, in the middle of a line: a later peak may be missing.")
    elif still_running:
        warnings.append(
            "The log ends while the job still holds its memory. If it was cut, or is still being written, "
            "a later peak may be missing."
        )
    return Outcome(
        [parser.name for parser in parsers if parser.name in used],
        {"lines": line_count, **writer.rows},
        warnings,
    )
