"""Undoes what consoles, containers and launchers did to a log's lines, the outermost first."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

import polars as pl

from memlog.core import Scan, Scanner
from memlog.reading.lines import MOST_LINES, NO_LINES, Batch, cleaned, in_larger_batches, read_batches
from memlog.reading.wrappers.containers import ContainerRecords
from memlog.reading.wrappers.escapes import without_escapes
from memlog.reading.wrappers.hard_wraps import HardWraps
from memlog.reading.wrappers.line_starts import LOG_PREFIX
from memlog.reading.wrappers.order import require_oldest_first
from memlog.reading.wrappers.prefixes import Prefixes
from memlog.reading.wrappers.rank_tags import RankTags
from memlog.reading.wrappers.thread_owners import START, ThreadOwners

_PROBE_START = re.compile(START.encode())
_OWN_PREFIX = re.compile(LOG_PREFIX.encode())


def _unusual(lines: pl.DataFrame) -> pl.Series:
    """The lines that may be in a wrapper: those that do not start with TensorFlow's current prefix."""
    return lines["text"].filter(~lines["text"].cast(pl.Binary).bin.starts_with(b"I0000 "))


class _Wrappers:
    def __init__(self) -> None:
        self._hard_wraps, self._containers, self._rank_tags = HardWraps(), ContainerRecords(), RankTags()
        self._joiners = self._containers.joiner, self._rank_tags.joiner
        self._outer, self._inner = Prefixes(stops_at_tags=True), Prefixes(stops_at_tags=False)
        self._threads = ThreadOwners()
        self._last_line = 0
        self._probes_ahead: Counter[str | None] = Counter()  # that start in what is still to be unwrapped
        self._is_plain = True  # its lines are as they were written, but for a launcher's tags

    def scan_if_plain(
        self, scanner: Scanner | None, data: bytes | memoryview, first_line: int
    ) -> Scan | None:
        """Scans text as it is read, once it is known that no line of it has to be unwrapped first."""
        wrappers = self._hard_wraps, self._outer, self._inner
        if not scanner or not self._is_plain or not all(one.is_ruled_out for one in wrappers):
            return None
        read_tag = self._read_tag if self._rank_tags.are_used else None
        scan = scanner.scan(data, first_line, MOST_LINES, read_tag)
        # Two processes under one tag are told apart by their threads, for which the lines must be text.
        tags = list(map(self._read_tag, _before_probe_starts(scan.rest)))
        self._probes_ahead.update(tags)
        has_two = any(self._probes_ahead[tag] + self._threads.count_under(tag) > 1 for tag in tags)
        return None if has_two else scan

    def _read_tag(self, lead: bytes) -> str | None:
        return self._rank_tags.name_in(cleaned(lead).decode()) or None

    def unwrap(self, batch: Batch, is_last: bool = False) -> Batch:
        if batch.lines.is_empty() and not is_last:
            return batch
        self._probes_ahead.clear()
        joined = self._hard_wraps.unwrap(batch.lines, is_last)
        unusual = _unusual(joined)
        plain = self._containers.unwrap(joined, unusual, is_last)
        plain = self._outer.unwrap(without_escapes(plain, unusual if plain is joined else _unusual(plain)))
        tagged = self._rank_tags.unwrap(
            plain, unusual if plain is joined else _unusual(plain), plain.height + len(batch.rows), is_last
        )
        lines = self._inner.unwrap(tagged)
        if not self._last_line and "process" not in lines.columns:
            require_oldest_first(lines["text"])
        if lines is not batch.lines:
            lines = self._numbered_apart(lines)
        self._last_line = lines["line"][-1] if lines.height else self._last_line
        lines = self._threads.unwrap(lines, is_last)
        self._is_plain &= plain is batch.lines and not self._threads.are_several
        overlong = [line for joiner in self._joiners for line in joiner.overlong]
        folded = tuple(self._rank_tags.folded)
        for taken in self._rank_tags.folded, *(joiner.overlong for joiner in self._joiners):
            taken.clear()
        return replace(
            batch,
            lines=lines,
            last_line=max(batch.last_line, self._last_line),
            overlong=(*batch.overlong, *overlong),
            unterminated=batch.unterminated or any(joiner.ended_within_a_line for joiner in self._joiners),
            folded=folded,
            doubt=self._hard_wraps.doubt,
        )

    def _numbered_apart(self, lines: pl.DataFrame) -> pl.DataFrame:
        """Makes line numbers unique. Where one line of the file held several, the later ones move on."""
        row = pl.int_range(pl.len())
        return lines.with_columns(line=(pl.col("line") - row).clip(self._last_line + 1).cum_max() + row)


def _before_probe_starts(text: bytes) -> Iterator[bytes]:
    """What stands before each line with which a probe starts."""
    for start in _PROBE_START.finditer(text):
        line = text[text.rfind(b"\n", 0, start.start()) + 1 : start.start()]
        yield _OWN_PREFIX.split(line, 1)[0]


def read_log(
    text: Iterable[bytes | memoryview], scanner: Scanner | None = None, is_live: bool = False
) -> Iterator[Batch]:
    """The text as clean lines, but for those that the scanner takes. No batch waits if it `is_live`."""
    wrappers, end = _Wrappers(), Batch(NO_LINES, last_line=0)
    batches = read_batches(text, partial(wrappers.scan_if_plain, scanner))
    for batch in batches if is_live else in_larger_batches(batches):
        if batch.unterminated:
            end = batch
        else:
            yield wrappers.unwrap(batch)
    end = wrappers.unwrap(end, is_last=True)
    if end.unterminated and end.lines.height > 1:
        yield Batch(end.lines[:-1], end.last_line, doubt=end.doubt)
        end = replace(end, lines=end.lines[-1:])
    if end.lines.height:
        yield end
