"""The tables of a growing log, in bounded memory.

The latest rows are whole. Of older ones it keeps what the peak and a leak are told by: the blocks that are
live at the peak or where a step starts, and the levels between those moments. Those steps are thinned evenly.
"""

from dataclasses import dataclass, fields, replace

import polars as pl

from memlog.analysis.support.moments import PEAK, state_at
from memlog.analysis.support.run_tables import RunTables, all_tables
from memlog.analysis.support.step_boundaries import between
from memlog.analysis.watching.step_history import StepHistory
from memlog.schema.tables import FREED_AT, LEDGER, SCHEMAS
from memlog.schema.update import Update
from memlog.store.unstored_run import UnstoredRun

MOST_ROWS = 120_000  # of recent blocks, ops or events, and again of older blocks
_AT_A_PINCH = 4  # times as many, where steps have to be inferred and are long
_MOST_OF_A_KIND, _FEWEST_READINGS, _CHART_POINTS = 1000, 32, 250
_LINE, _KIND = pl.col("line"), pl.col("kind")
_OF_A_STEP = ["step", "step_end", "gradient"]
# In a job without training steps, `leaks` reads the levels at these.
_ROUNDS = ["prediction", "call", "fit"]
_BULKY = ("allocations", "events", "dispatches")


@dataclass(frozen=True, kw_only=True)
class _WithSteps(RunTables):
    steps: pl.DataFrame

    def _spans_of(self, process: str) -> pl.DataFrame:
        return self.steps.filter(process=process)


def _halved(most: int, *per: str) -> pl.Expr:
    """Keeps every other row, and the last, of each group that has more than `most`."""
    place = pl.int_range(pl.len())
    keeps = (place % 2 == 0) | (place == pl.len() - 1) | (pl.len() <= most)
    return keeps.over(per) if per else keeps


class History:
    def __init__(self, name: str) -> None:
        self._name, self._tables = name, {table: schema.to_frame() for table, schema in SCHEMAS.items()}
        self._cut = 0  # the first line from which all rows are kept
        self.steps = StepHistory()

    def add(self, update: Update) -> RunTables:
        """Returns the tables as they now are."""
        self._tables |= update.whole
        for name, rows in update.added.items():
            self._tables[name] = pl.concat([self._tables[name], rows], rechunk=name not in _BULKY)
        tables = self._tables_with(update)
        recent = max(self._tables[name].filter(self._cut <= _LINE).height for name in _BULKY)
        others = self._tables["resident"].height, self._tables["marks"].filter(self._cut <= _LINE).height
        if recent <= MOST_ROWS and max(others) <= 8 * _MOST_OF_A_KIND:
            return tables
        self._condense(tables, update.lines, recent > _AT_A_PINCH * MOST_ROWS)
        return self._tables_with(update)

    def _tables_with(self, update: Update) -> _WithSteps:
        def ledgers(tables: dict[str, pl.DataFrame]) -> RunTables:
            return all_tables(UnstoredRun(self._name, tables, update.launch, update.lines))

        every = self._tables | {"allocations": pl.concat([self._tables["allocations"], update.open_blocks])}
        recent = {name: every[name].filter(self._cut <= _LINE) for name in _BULKY}
        recent["allocations"] = recent["allocations"].sort("line")
        recent["marks"] = every["marks"].filter(~_KIND.is_in(_OF_A_STEP) | (self.steps.last("line") < _LINE))
        steps = self.steps.joined(ledgers(every | recent).begun)
        whole = ledgers(every)
        return _WithSteps(**{own.name: getattr(whole, own.name) for own in fields(whole)}, steps=steps)

    def evenly(self, tables: RunTables) -> RunTables:
        """The tables with their recent steps as thinned as the older ones, as a leak is judged on them."""
        assert isinstance(tables, _WithSteps)
        return replace(tables, steps=tables.steps.filter(self.steps.is_on_stride))

    def _condense(self, tables: _WithSteps, end: int, is_urgent: bool) -> None:
        lines = (self._tables[name].filter(self._cut <= _LINE)["line"].sort() for name in _BULKY)
        cut = max((own[-MOST_ROWS // 3] for own in lines if len(own) > MOST_ROWS // 3), default=end)
        self._cut = cut = self.steps.settle(tables.steps, self._cut, cut, is_urgent)
        peaks, own = state_at(tables, PEAK)["line"] + 1, self._tables
        is_old = cut > _LINE
        own["marks"] = own["marks"].filter(
            ~is_old | _KIND.is_in(_OF_A_STEP) | _halved(_MOST_OF_A_KIND, "process", "kind")
        )
        self.steps.stride *= 2 if (self.steps.old["process"].unique_counts() > _MOST_OF_A_KIND).any() else 1
        readings = self._thin_blocks(peaks)
        while (
            own["allocations"].filter(cut > FREED_AT).height > MOST_ROWS
            and len(readings) > 4 * _FEWEST_READINGS
        ):
            self.steps.stride *= 2 if self.steps.old.height > _FEWEST_READINGS else 1
            own["marks"] = own["marks"].filter(
                ~is_old | ~_KIND.is_in(_ROUNDS) | _halved(_FEWEST_READINGS, "process", "kind")
            )
            readings, before = self._thin_blocks(peaks), len(readings)
            if len(readings) == before:
                break
        self._thin_the_rest(readings)

    def _thin_blocks(self, peaks: pl.Series) -> pl.Series:
        """Drops the steps between strides, and the old blocks that are live at no reading. Returns those."""
        own = self._tables
        self.steps.thin()
        rounds = own["marks"].filter(_KIND.is_in(_ROUNDS))["line"]
        readings = pl.concat([self.steps.old["line"], rounds, peaks]).unique().sort()
        is_read = (between(readings, _LINE) < between(readings, FREED_AT)) | (self._cut <= FREED_AT)
        own["allocations"] = own["allocations"].filter(is_read).rechunk()
        return readings

    def _thin_the_rest(self, readings: pl.Series) -> None:
        own, is_recent = self._tables, self._cut <= _LINE
        edges = pl.concat(
            [readings, pl.int_range(0, self._cut, self._cut // _CHART_POINTS + 1, eager=True)]
        ).sort()
        place, stretch = pl.int_range(pl.len()), (*LEDGER, between(edges, _LINE).alias("stretch"))
        level = pl.coalesce("live_bytes", "live_elements")
        is_kept = ((place == (level == level.max()).arg_true().first()) | (place == pl.len() - 1)).over(
            stretch
        )
        # What a step allocates in all marks it as warm-up, and these few would tell that wrongly.
        own["events"] = (
            own["events"].filter(is_recent | is_kept).with_columns(pl.when(is_recent).then("bytes")).rechunk()
        )
        # `leaks` knows a new variable by the ops around its block, and a retrace by its function's name.
        is_handle = pl.col("op") == "VarHandleOp"
        is_telling = is_handle | is_handle.shift(1) | is_handle.shift(-1) | pl.col("op").is_first_distinct()
        own["dispatches"] = own["dispatches"].filter(is_recent | is_telling.over("process")).rechunk()
        starts_a_step = _LINE.is_in(self.steps.old["line"].implode())
        own["marks"] = own["marks"].filter(
            ~_KIND.is_in(_OF_A_STEP) | starts_a_step | (self.steps.last("line") < _LINE)
        )
        is_highest = pl.col("bytes") == pl.max("bytes")
        own["resident"] = own["resident"].filter(is_highest | _halved(4 * _MOST_OF_A_KIND))
        own["python_memory"] = own["python_memory"].filter(_LINE.max().over("process") == _LINE)
