"""The pipeline from a log's bytes to its tables: reading, parsers, ledger."""

import shutil
from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from memlog.inspection import Inspection, collect_problems, reject_cut_name
from memlog.ledger.ledger import Ledger
from memlog.ledger.script import write_scripts
from memlog.parsers.engine import Engine, Matches
from memlog.parsers.registry import select_parsers
from memlog.reading import lines
from memlog.reading.lines import Batch, read_batches
from memlog.reading.source import Source
from memlog.reading.text import Text
from memlog.store.parts import PartWriter

_BATCHES_AHEAD = 3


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


def ingest(source: Source, forced_parsers: Sequence[str], directory: Path) -> Outcome:
    """Writes the log's tables into `directory`."""
    parsers = select_parsers(forced_parsers)
    text, engine = Text(source, lines.PIECE_BYTES), Engine(parsers)
    scratch = directory / "scratch"
    ledger, writer = Ledger(scratch), PartWriter(directory)
    inspection, line_count = Inspection(source), 0
    used: set[str] = set()
    with closing(_matched(text, engine)) as batches:
        for batch, matches in batches:
            if batch.unterminated:
                matches = reject_cut_name(matches, ledger.allocator_names())
            ledger.apply(write_scripts(engine.records(matches)))
            problems = collect_problems(batch, matches, ledger.take_problems())
            writer.add("problems", problems)
            inspection.see(batch, matches, problems)
            used |= matches.parsers
            line_count += batch.lines.height

    ledger.finish()
    writer.add("problems", ledger.take_problems().with_columns(text=None))
    writer.add_all(ledger.tables(line_count))
    shutil.rmtree(scratch, ignore_errors=True)
    still_running = ledger.ends_while_running()
    writer.add("allocators", ledger.allocators(inspection.is_cut_short(still_running)))
    if not writer.rows["allocators"]:
        raise inspection.nothing_found(text.looks_binary, forced_parsers)
    writer.close()
    return Outcome(
        parsers=[parser.name for parser in parsers if parser.name in used],
        counts={"lines": line_count, **writer.rows},
        warnings=inspection.warnings(ledger.lacks_start(), still_running),
    )
