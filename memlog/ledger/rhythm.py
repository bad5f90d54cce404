"""Tells which blocks outlive the training steps. In eager and XLA logs nothing else reveals a variable."""

from dataclasses import dataclass, field

import polars as pl

# With fewer allocations than this, living through half of them says nothing.
_MIN_ALLOCATIONS = 100


@dataclass
class Rhythm:
    """The lines of one process that can mark the start of a step."""

    fetches: list[int] = field(default_factory=list)
    calls: list[int] = field(default_factory=list)

    def _step_starts(self) -> list[int]:
        if not self.calls:
            return self.fetches
        # An eager step can hold many calls. A graph's loop may fetch only to peek at its input.
        typical_call = self.calls[len(self.calls) // 2]
        fetches_each_step = len(self.fetches) > 1 and self.fetches[0] < typical_call <= self.fetches[-1]
        return self.fetches if fetches_each_step else self.calls

    def long_lived(self, allocations: int, last_allocation_line: int) -> pl.Expr:
        """True for a block that lives through the whole of a step that starts after it is allocated."""
        starts = self._step_starts()
        if not starts:
            lived = pl.col("free_serial").fill_null(allocations) - pl.col("serial")
            return (lived > allocations / 2) & (allocations >= _MIN_ALLOCATIONS)
        ends = pl.Series([*starts[1:], max(starts[-1], last_allocation_line), None], dtype=pl.Int64)
        end_of_next_step = pl.lit(ends).gather(pl.lit(pl.Series(starts)).search_sorted(pl.col("line")))
        freed = pl.col("free_line")
        return end_of_next_step.is_not_null() & (freed.is_null() | (freed > end_of_next_step))
