"""The launcher's readings of the resident memory of all of a job's processes."""

from collections.abc import Mapping

import polars as pl

from memlog.engine.collector import LogFacts
from memlog.engine.declaration import Parser, Pattern
from memlog.schema.probe_lines import RESIDENT_MARK
from memlog.schema.tables import RESIDENT


class _Readings:
    def __init__(self) -> None:
        self._parts = [RESIDENT.to_frame()]

    def feed(self, tag: str | None, rows: pl.DataFrame) -> None:
        self._parts.append(rows.select(*RESIDENT))

    def finish(self, log: LogFacts) -> Mapping[str, pl.DataFrame]:
        return {"resident": pl.concat(self._parts).sort("line")}

    def forget(self) -> None:
        del self._parts[1:]


PARSER = Parser(
    "resident",
    description="The resident memory of a job's processes, as `memlog run` reads it",
    looks_like=RESIDENT_MARK,
    patterns=[
        Pattern(
            "resident",
            rf"{RESIDENT_MARK}(?P<bytes>[0-9]+) bytes in (?P<processes>[0-9]+) processes",
            [{"line": f"{RESIDENT_MARK}4096 bytes in 2 processes", "bytes": 4096, "processes": 2}],
        )
    ],
    types={"processes": pl.Int64},
    collector=_Readings,
    tables={"resident": RESIDENT},
)
