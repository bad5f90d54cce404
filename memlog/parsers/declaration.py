"""How a format is declared. docs/parsers.md has an example."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import polars as pl
import regex

from memlog.records import FIELD_TYPES, Kind

# A column's type is the expression that converts its text, giving null for a value that it cannot take.
ColumnType = Callable[[pl.Expr], pl.Expr]

# A batch's lines, by the identifying text of their message: `line`, `text`, and `rest_at`, the byte
# offset at which that identifying text ends.
Claims = dict[str, pl.DataFrame]

# No machine has a petabyte. The limit keeps a damaged number from overflowing a running total.
_MAX_BYTES = 1 << 50


def text(value: pl.Expr) -> pl.Expr:
    return value


def integer(value: pl.Expr) -> pl.Expr:
    return value.cast(pl.Int64, strict=False)


def size(value: pl.Expr) -> pl.Expr:
    return pl.when(integer(value).is_between(0, _MAX_BYTES)).then(integer(value))


def hexadecimal(value: pl.Expr) -> pl.Expr:
    return value.str.strip_prefix("0x").str.to_integer(base=16, strict=False)


def flag(value: pl.Expr) -> pl.Expr:
    return value == "true"


def fields_of(pattern: str) -> list[str]:
    return list(regex.compile(pattern).groupindex)


@dataclass(frozen=True)
class Sample:
    """A line, with or without its prefix, and every field that it gives apart from the prefix's."""

    line: str
    values: Mapping[str, object]


@dataclass(frozen=True)
class Pattern:
    """One form of message.

    A message that starts with `starts` belongs to this pattern, and `rest` must match all that follows,
    with a named group for each field. Patterns may share `starts`, and are then tried in order. A message
    that matches none of them is a problem, unless they are all `lenient`.

    Each distinct text is matched only once. A long message whose parts repeat, though the whole never
    does, is therefore much quicker as `rest=(regex, literal, regex, ...)`: it is cut at each literal.

    In a block of several lines, `continues` names the kind of record that opens the block. The record
    then gains `block_line`, and takes the fields that it lacks from the latest opening line of its thread.
    """

    kind: Kind
    starts: str
    rest: str | tuple[str, ...]
    samples: tuple[Sample, ...]
    lenient: bool = False
    continues: Kind | None = None
    # Reading the time and the thread is a good part of a frequent record's cost.
    reads_prefix: bool = True

    @property
    def regexes(self) -> tuple[str, ...]:
        return (self.rest,) if isinstance(self.rest, str) else self.rest[::2]

    @property
    def separators(self) -> tuple[str, ...]:
        return () if isinstance(self.rest, str) else self.rest[1::2]

    @property
    def fields(self) -> list[str]:
        return [field for part in self.regexes for field in fields_of(part)]


@dataclass(frozen=True)
class Parser:
    """A format. It is detected by its identifying text: the `starts` of its patterns.

    `sift` may drop lines before they are matched, to save time. It must not change any result.
    """

    name: str
    description: str
    columns: Mapping[str, ColumnType]
    patterns: tuple[Pattern, ...]
    sift: Callable[[Claims], Claims] | None = None

    def __post_init__(self) -> None:
        for pattern in self.patterns:
            where = f"parser {self.name!r}, pattern {pattern.starts!r}"
            if not pattern.samples:
                raise ValueError(f"{where}: give at least one sample")
            if untyped := set(pattern.fields) - set(self.columns):
                raise ValueError(f"{where}: give a column type for {', '.join(sorted(untyped))}")
            if unknown := set(pattern.fields) - set(FIELD_TYPES):
                raise ValueError(f"{where}: no record has the field {', '.join(sorted(unknown))}")
