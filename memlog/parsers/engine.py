"""Applies a set of parsers to batches of lines."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl

from memlog.parsers.blocks import BlockJoiner
from memlog.parsers.declaration import Parser
from memlog.parsers.matching import Matcher
from memlog.parsers.prefix import Clock, read_prefixes
from memlog.records import Kind, Records

_PREFIX_END = "] "


@dataclass
class _Family:
    """The patterns of one parser that start with the same text."""

    parser: str
    starts: str
    matchers: list[Matcher] = field(default_factory=list)


@dataclass(frozen=True)
class Parsed:
    records: Records  # each in line order
    malformed: list[tuple[str, pl.Series]]  # a reason, and its line numbers


class Engine:
    """Keeps what must carry over between batches, so one engine reads one log, in order."""

    def __init__(self, parsers: Sequence[Parser]) -> None:
        families: dict[tuple[str, str], _Family] = {}
        for parser in parsers:
            for pattern in parser.patterns:
                key = parser.name, pattern.starts
                families.setdefault(key, _Family(*key)).matchers.append(Matcher(pattern, parser.columns))
        self._families = list(families.values())
        self._clock = Clock()
        self._blocks = BlockJoiner(pattern for parser in parsers for pattern in parser.patterns)
        self.records_by_parser: Counter[str] = Counter()

    def parse(self, lines: pl.DataFrame) -> Parsed:
        found: dict[Kind, list[pl.DataFrame]] = defaultdict(list)
        prefixes, malformed = [], []
        for family, messages in self._claim(lines):
            for matcher in family.matchers:
                if messages.is_empty():
                    break
                records, messages = matcher.match(messages)
                if records.height:
                    self.records_by_parser[family.parser] += records.height
                    found[matcher.pattern.kind].append(records.drop("prefix"))
                    if matcher.pattern.reads_prefix:
                        prefixes.append(records.select("line", "prefix"))
            if messages.height and not all(matcher.pattern.lenient for matcher in family.matchers):
                malformed.append((f"malformed {family.parser} record", messages["line"]))
        context = self._context(lines, prefixes)
        first_line = lines["line"][0]
        merged = {}
        for kind, frames in found.items():
            frame = frames[0] if len(frames) == 1 else pl.concat(frames, how="diagonal").sort("line")
            merged[kind] = frame.hstack(context[frame["line"] - first_line])
        self._blocks.join(merged)
        return Parsed(merged, malformed)

    def _claim(self, lines: pl.DataFrame) -> list[tuple[_Family, pl.DataFrame]]:
        """Gives each family the `line`, `prefix` and `rest` of the lines that have its identifying text."""
        claims = []
        lines = lines.select("line", "text")
        for family in self._families:
            marker = _PREFIX_END + family.starts
            has_marker = lines["text"].str.contains(marker, literal=True)
            if has_marker.any():
                claims.append((family, _cut(lines.filter(has_marker), marker)))
                lines = lines.filter(~has_marker)
        lines = lines.with_columns(pl.col("text").str.strip_chars_start())
        for family in self._families:
            has_no_prefix = lines["text"].str.starts_with(family.starts)
            if has_no_prefix.any():
                claims.append((family, _cut(lines.filter(has_no_prefix), family.starts)))
                lines = lines.filter(~has_no_prefix)
        return claims

    def _context(self, lines: pl.DataFrame, prefixes: list[pl.DataFrame]) -> pl.DataFrame:
        """`time` and `thread` for every line of the batch: null where the prefix was not read."""
        time = pl.Series("time", dtype=pl.Float64).extend_constant(None, lines.height)
        thread = pl.Series("thread", dtype=pl.Int64).extend_constant(None, lines.height)
        if prefixes:
            read = read_prefixes(pl.concat(prefixes)).sort("line")
            rows = read["line"] - lines["line"][0]
            time.scatter(rows, self._clock.seconds(read))
            thread.scatter(rows, read["thread"])
        return pl.DataFrame([time, thread])


def _cut(lines: pl.DataFrame, marker: str) -> pl.DataFrame:
    halves = pl.col("text").str.splitn(marker, 2).struct.rename_fields(["prefix", "rest"])
    return lines.select("line", halves.struct.unnest())
