"""Runs the parsers' collectors over one log. One of a plugin that fails is stopped, and the others go on."""

from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import polars as pl

from memlog.engine.collector import Annotator, Forgetful, LogFacts
from memlog.engine.declaration import Parser, tables_of, types_of
from memlog.engine.field_types import ColumnType
from memlog.engine.registry import BUILT_IN_NAMES
from memlog.schema.records import FIELD_TYPES, Kind, Records
from memlog.schema.tables import with_schema

_KINDS = frozenset(Kind)


class Collectors:
    def __init__(self, parsers: Sequence[Parser], failures: dict[str, str]) -> None:
        """`failures` is told why a parser was stopped."""
        self._parsers, self._failures = parsers, failures
        self._collectors = {}
        self._nulls: dict[str, dict[str, pl.Expr]] = {}
        for parser in parsers:
            with self._guarded(parser):
                if parser.collector:
                    self._collectors[parser.name] = parser.collector()

    def feed(self, parser: Parser, tag: str | None, rows: pl.DataFrame) -> Records:
        """Gives a collector its matches. Returns the records for the ledger."""
        with self._guarded(parser):
            if parser.name not in self._nulls:
                self._nulls[parser.name] = _null_fields(parser)
            absent = self._nulls[parser.name].keys() - rows.columns
            nulls = {name: null for name, null in self._nulls[parser.name].items() if name in absent}
            rows = rows.with_columns(**nulls, tag=pl.lit(tag, pl.String))
            if (found := self._collectors[parser.name].feed(tag, rows)) is None:
                parts = rows.filter(pl.col("kind").is_in([*map(str, Kind)])).partition_by(
                    "kind", as_dict=True
                )
                found = {kind: own for (kind,), own in parts.items()}
            return {Kind(kind): _as_records(own) for kind, own in found.items() if own.height}
        return {}

    def finish(
        self, log: LogFacts, only: Container[str] | None = None
    ) -> list[tuple[Parser, dict[str, pl.DataFrame], Records]]:
        """Each parser's tables, and the records that it could give the ledger only now."""
        finished = []
        for parser in (parser for parser in self._parsers if only is None or parser.name in only):
            if parser.name not in self._collectors or parser.name in self._failures:
                continue
            with self._guarded(parser):
                found, schemas = self._collectors[parser.name].finish(log), tables_of([parser])
                if unknown := found.keys() - schemas.keys() - _KINDS:
                    raise ValueError(f"{min(unknown)!r} is not among its `tables`")
                tables = {name: _as_table(found[name], schemas[name]) for name in schemas if name in found}
                records = {Kind(kind): rows for kind, rows in found.items() if kind not in schemas}
                log = replace(log, tables={**log.tables, **tables})
                finished.append((parser, tables, records))
        return finished

    def forget(self) -> None:
        for name, collector in self._collectors.items():
            if name in BUILT_IN_NAMES and isinstance(collector, Forgetful):
                collector.forget()

    @property
    def annotators(self) -> list[Annotator]:
        """Those that have had a match."""
        own = (self._collectors[name] for name in self._nulls if name in BUILT_IN_NAMES)
        return [collector for collector in own if isinstance(collector, Annotator)]

    @contextmanager
    def _guarded(self, parser: Parser) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if parser.name in BUILT_IN_NAMES:
                raise
            cause = str(error).partition("\n")[0]
            self._failures[parser.name] = (
                f"its collector raised {type(error).__name__} ({cause}). Mend or uninstall it"
            )


def _null_fields(parser: Parser) -> dict[str, pl.Expr]:
    """A null for each field of each pattern, so that a collector always gets the same columns."""
    types: dict[str, ColumnType] = {}
    fixed: dict[str, type[pl.DataType]] = {}
    for pattern in parser.patterns:
        types |= types_of(parser, pattern)
        for name, value in pattern.fixed.items():
            fixed[name] = FIELD_TYPES.get(name, pl.Int64 if type(value) is int else pl.String)
    converted = pl.select(convert(pl.lit(None, pl.String)).alias(name) for name, convert in types.items())
    return {name: pl.lit(None, type) for own in (converted.schema, fixed) for name, type in own.items()}


def _as_records(rows: pl.DataFrame) -> pl.DataFrame:
    """The fields that the ledger knows, in its types."""
    given = {"line", "time", *rows.columns}
    return with_schema(rows, pl.Schema({name: type for name, type in FIELD_TYPES.items() if name in given}))


def _as_table(rows: pl.DataFrame, schema: pl.Schema) -> pl.DataFrame:
    """The table's columns and, if it is still to be given its `process`, `tag` and `line`."""
    if "process" in schema and "process" not in rows.columns and {"tag", "line"} <= {*rows.columns}:
        schema = pl.Schema([*{**schema, "tag": pl.String(), "line": pl.Int64()}.items()])
    return with_schema(rows, schema)
