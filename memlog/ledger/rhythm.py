"""Tells which blocks outlive the training steps. In eager and XLA logs nothing else reveals a variable."""

import polars as pl

from memlog import conventions

_OPS_PER_SAMPLE = 8
_MIN_SAMPLES = 8


class Rhythm:
    """Keeps the lines of one process that can mark the start of a step."""

    def __init__(self) -> None:
        self._fetches: list[int] = []
        self._calls: list[int] = []
        self._op_count = 0
        self._op_samples: list[int] = []

    def step_started(self, line: int) -> None:
        self._calls.append(line)

    def op_dispatched(self, line: int, op: str) -> None:
        if conventions.is_input_fetch(op):
            self._fetches.append(line)
        elif conventions.is_step_call(op):
            self._calls.append(line)
        self._op_count += 1
        if self._op_count % _OPS_PER_SAMPLE == 0:
            self._op_samples.append(line)

    def _step_starts(self) -> list[int]:
        if not self._calls:
            return self._fetches
        # An eager step can hold many calls. A graph's loop may fetch only to peek at its input.
        typical_call = self._calls[len(self._calls) // 2]
        fetches_each_step = len(self._fetches) > 1 and self._fetches[0] < typical_call <= self._fetches[-1]
        return self._fetches if fetches_each_step else self._calls

    def long_lived(self, last_allocation_line: int) -> pl.Expr:
        """True for a block that lives through the whole of a step that starts after it is allocated."""
        starts, freed = self._step_starts(), pl.col("free_line")
        if not starts and len(self._op_samples) < _MIN_SAMPLES:
            return pl.lit(None, pl.Boolean)
        if not starts:
            # A custom eager loop marks no steps. With two or more, half of its ops span a whole one.
            ops_before = pl.lit(pl.Series(self._op_samples)).search_sorted
            lived = ops_before(freed.fill_null(1 << 62)) - ops_before(pl.col("line"))
            return lived > len(self._op_samples) / 2
        ends = pl.Series([*starts[1:], max(starts[-1], last_allocation_line), None], dtype=pl.Int64)
        end_of_next_step = pl.lit(ends).gather(pl.lit(pl.Series(starts)).search_sorted(pl.col("line")))
        return end_of_next_step.is_not_null() & (freed.is_null() | (freed > end_of_next_step))
