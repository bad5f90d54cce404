"""The steps of a growing log, of which only the end is kept whole."""

import polars as pl

from memlog.analysis.support.marked_steps import INFERRED
from memlog.analysis.support.step_boundaries import SPANS

# Inference needs several steps to go by, and the last few can still change.
_INFERRED_FROM, _UNSETTLED = 6, 2
_LINE, _STEP, _IS_INFERRED = pl.col("line"), pl.col("step"), pl.col("steps_basis") == INFERRED


class StepHistory:
    """`old` has one in `stride` of the steps that are settled, and each process's last."""

    def __init__(self) -> None:
        self.old, self.stride = SPANS.to_frame(), 1
        self._has_gap = False  # a part of the log is gone whose steps were not known
        self.is_lost = False  # that, or the steps that are now inferred do not go on from the old ones

    def last(self, column: str) -> pl.Expr:
        """That of the last old step of a row's process, or 0."""
        last = self.old.group_by("process").agg(pl.max(column))
        return pl.col("process").replace_strict(
            last["process"], last[column], default=0, return_dtype=pl.Int64
        )

    def joined(self, found: pl.DataFrame) -> pl.DataFrame:
        """The old steps and those `found` in the recent rows. No inferred ones, if they may be miscounted."""
        marked = found.filter(~_IS_INFERRED)["process"].implode()
        self.old = self.old.filter(~(_IS_INFERRED & pl.col("process").is_in(marked)))
        inferred = found.filter(_IS_INFERRED).with_columns(last=self.last("line"))
        goes_on = ((pl.col("last") == 0) | (pl.col("last") == _LINE)).any().over("process")
        self.is_lost = self._has_gap or not inferred.select(goes_on.all()).item()
        # Steps that are inferred count from 1 in whatever part of a log they are found.
        counted = (self.last("step") + pl.int_range(1, pl.len() + 1)).over("process", "session")
        new = found.filter(self.last("line") < _LINE).with_columns(
            step=pl.when(_STEP.min().over("process") > self.last("step")).then(_STEP).otherwise(counted)
        )
        return pl.concat([self.old, new]).filter(~(_IS_INFERRED & self.is_lost))

    def settle(self, steps: pl.DataFrame, since: int, wanted: int, is_urgent: bool) -> int:
        """Makes old those of `steps` that a cut near the line `wanted` would lose. Returns the cut's line.

        That is `since`, the last cut's, if the steps need all rows and it is not urgent.
        """
        starts = steps.filter(since <= _LINE)["line"].sort()
        if steps.filter(~_IS_INFERRED).height or self._has_gap:
            # A cut at the start of a step leaves the loop in its phase.
            later = starts.filter(starts >= wanted)
            cut = int(later[0]) if len(later) > _UNSETTLED + 1 else wanted
            self.old = steps.filter(pl.col("end_line") <= cut, _LINE.max().over("process") > _LINE)
            return cut
        is_needed = _LINE.rank(descending=True).over("process") == _INFERRED_FROM
        needed = steps.filter(since <= _LINE).filter(is_needed).select(_LINE.min()).item() or since
        if needed > since:
            is_settled = _LINE.rank(descending=True).over("process") > _UNSETTLED
            self.old = steps.filter(is_settled | (self.last("line") >= _LINE))
            return int(starts[max(int(starts.search_sorted(min(wanted, needed), "right")) - 1, 0)])
        self._has_gap = is_urgent
        return wanted if is_urgent else since

    def thin(self) -> None:
        self.old = self.old.filter(self.is_on_stride | (_STEP.max().over("process") == _STEP))

    @property
    def is_on_stride(self) -> pl.Expr:
        return (_STEP - 1) % self.stride == 0
