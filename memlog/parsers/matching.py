"""Runs one declared pattern over many messages at once."""

from collections.abc import Mapping

import polars as pl

from memlog.parsers.declaration import ColumnType, Pattern, fields_of


class _Part:
    """One regex of a pattern, run once for each distinct text."""

    def __init__(self, column: str, regex: str, types: Mapping[str, ColumnType], is_last: bool) -> None:
        self.column = column
        self.matched = f"{column}_matched"
        fields = fields_of(regex)
        trailing = r"[ \t\r]*" if is_last else ""
        # The empty group tells a match whose fields are all absent from no match.
        self._groups = pl.col(column).str.extract_groups(f"^(?P<{self.matched}>)(?:{regex}){trailing}$")
        self._values = [types[field](pl.col(field)).alias(field) for field in fields]
        converted = [
            pl.col(field).is_null() | value.is_not_null()
            for field, value in zip(fields, self._values, strict=True)
        ]
        self._matches = pl.all_horizontal(pl.col(self.matched).is_not_null(), *converted).alias(self.matched)

    def add_fields(self, rows: pl.DataFrame) -> pl.DataFrame:
        distinct = (
            rows.lazy()
            .select(pl.col(self.column).unique())
            .with_columns(groups=self._groups)
            .unnest("groups")
            .select(self.column, self._matches, *self._values)
        )
        joined = rows.lazy().join(distinct, on=self.column, how="left", maintain_order="left")
        return joined.collect(engine="in-memory")


class Matcher:
    def __init__(self, pattern: Pattern, types: Mapping[str, ColumnType]) -> None:
        self.pattern = pattern
        self._fields = pattern.fields
        last = len(pattern.separators)
        self._parts = [
            _Part(f"part{index}", regex, types, index == last) for index, regex in enumerate(pattern.regexes)
        ]

    def match(self, messages: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Splits rows of `line`, `prefix` and `rest` into records with their fields, and the other rows."""
        rows = messages.with_columns(part0=pl.col("rest"))
        for index, separator in enumerate(self.pattern.separators):
            names = [f"part{index}", f"part{index + 1}"]
            halves = pl.col(names[0]).str.splitn(separator, 2).struct.rename_fields(names)
            rows = rows.with_columns(halves.struct.unnest())
        for part in self._parts:
            rows = part.add_fields(rows)
        matched = rows.select(pl.all_horizontal(part.matched for part in self._parts)).to_series()
        matched = matched.fill_null(False)
        records = rows.select("line", "prefix", *self._fields)
        if matched.all():
            return records, messages.clear()
        return records.filter(matched), messages.filter(~matched)
