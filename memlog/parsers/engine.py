"""Applies a set of parsers to batches of lines."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl

from memlog.parsers.blocks import BlockJoiner
from memlog.parsers.claiming import Claimer, in_line_order
from memlog.parsers.clock import Clock
from memlog.parsers.declaration import Parser, Pattern
from memlog.parsers.matching import Matcher
from memlog.parsers.prefix import read_prefixes
from memlog.records import Kind, Records

_MESSAGE = ["text", "rest_at"]
_NO_CONTEXT = pl.DataFrame(schema={"time": pl.Float64, "thread": pl.Int64})


@dataclass
class _Family:
    """The patterns that start with the same text. The first parser to declare that text owns it."""

    parser: str
    matchers: list[Matcher] = field(default_factory=list)


@dataclass
class Matches:
    """What a batch says by itself."""

    parsers: set[str] = field(default_factory=set)
    fields: list[tuple[Pattern, pl.DataFrame]] = field(default_factory=list)
    prefixes: pl.DataFrame | None = None  # for the rows of `fields` whose pattern reads them, in that order
    malformed: list[tuple[str, pl.Series]] = field(default_factory=list)  # a reason, and its line numbers


class Engine:
    """Reads one log."""

    def __init__(self, parsers: Sequence[Parser]) -> None:
        self._families: dict[str, _Family] = {}
        for parser in parsers:
            for pattern in parser.patterns:
                family = self._families.setdefault(pattern.starts, _Family(parser.name))
                family.matchers.append(Matcher(pattern, parser.columns))
        self._claimer = Claimer(self._families)
        self._sifts = [parser.sift for parser in parsers if parser.sift]
        self._clock = Clock()
        self._blocks = BlockJoiner(pattern for parser in parsers for pattern in parser.patterns)

    def match(self, lines: pl.DataFrame) -> Matches:
        """The bulk of the work. It can run on several batches at once, in any order."""
        claims = self._claimer.claim(lines)
        for sift in self._sifts:
            claims = sift(claims)
        matches, prefixed = Matches(), []
        for starts, messages in claims.items():
            family = self._families[starts]
            for matcher in family.matchers:
                if messages.is_empty():
                    break
                rows, messages = matcher.match(messages)
                if rows.height:
                    matches.parsers.add(family.parser)
                    matches.fields.append((matcher.pattern, rows.drop(_MESSAGE)))
                    if matcher.pattern.reads_prefix:
                        prefixed.append(rows[["line", *_MESSAGE]])
            if messages.height and not all(matcher.pattern.lenient for matcher in family.matchers):
                matches.malformed.append((f"malformed {family.parser} record", messages["line"]))
        if prefixed:
            matches.prefixes = read_prefixes(pl.concat(prefixed))
        return matches

    def records(self, matches: Matches) -> Records:
        """Adds what depends on earlier lines, so it must be given the batches in order."""
        context = _NO_CONTEXT if matches.prefixes is None else self._clock.read(matches.prefixes)
        found: dict[Kind, list[pl.DataFrame]] = defaultdict(list)
        for pattern, rows in matches.fields:
            if pattern.reads_prefix:
                own, context = context[: rows.height], context[rows.height :]
            else:
                own = _NO_CONTEXT.clear(rows.height)
            found[pattern.kind].append(rows.hstack(own))
        records = {kind: in_line_order(frames) for kind, frames in found.items()}
        self._blocks.join(records)
        return records
