"""One ledger's memory over time, with its peak, limit, leak and marks, and the job's `rss` below it."""

from collections.abc import Iterator
from functools import cached_property

import plotly.graph_objects as go
import polars as pl

from memlog.analysis.breakdown import OTHER
from memlog.analysis.leaks.verdict import Verdict
from memlog.analysis.oom.holders import Failures, Row
from memlog.analysis.stacks import VISIBLE_SHARE, Stacks
from memlog.analysis.support import sampling
from memlog.analysis.support.moments import PEAK, state_at
from memlog.analysis.support.run_tables import RunTables
from memlog.analysis.timeline import AXES, thin, timeline
from memlog.rendering.figures.frame import AXIS_TITLES, LEGEND_WIDTH, framed, plain, scale_for
from memlog.rendering.figures.palette import ALARM, INK, NAMED, NEUTRALS, PAPER, ROLES, Colours
from memlog.rendering.figures.timeline_marks import add_marks, marks_of
from memlog.rendering.leak_report import leak_origin, leak_rate
from memlog.schema.tables import RSS, Unit
from memlog.text import amount, counted

POINTS = 700
DIGITS = 6  # of a level. More would only make the page larger.
_FAILURE_MARKS, _LABEL_CHARACTERS = 30, 36
_HATCHED = {"shape": "/", "fgcolor": ALARM, "bgcolor": "rgba(176, 0, 32, 0.25)", "size": 7}


def _level(
    name: str, x: pl.Series, sizes: pl.Series, scale: tuple[str, int], colour: str, **style: object
) -> go.Scatter:
    """A level that holds until its next point. The page takes its whole name and its unit from `meta`."""
    return go.Scatter(
        x=x.to_list(),
        y=(sizes / scale[1]).round_sig_figs(DIGITS).to_list(),
        name=plain(name if len(name) <= _LABEL_CHARACTERS else f"…{name[1 - _LABEL_CHARACTERS :]}"),
        meta={"name": plain(name), "unit": scale[0]},
        mode="lines",
        line={"shape": "hv", "color": colour, "width": style.pop("width", 1)},
        hovertemplate=f"%{{y:,.2f}} {scale[0]}",
        **style,
    )


class MemoryTimeline:
    """The ledger can be `rss` itself, which has no groups to stack."""

    def __init__(self, ledger: RunTables, failures: Failures, leaks: Verdict, colours: Colours) -> None:
        self._ledger, self._leaks, self._colours = ledger, leaks, colours
        self._facts: Row = ledger.allocators.row(0, named=True)
        self._own = {name: self._facts[name] for name in ("process", "allocator")}
        self._failed = failures.each.filter(~pl.col("optional"), **self._own)["line"]
        peak = state_at(ledger, PEAK)
        self._peak, self._unit = peak["live_bytes"].item(), self._facts["unit"]
        self.scale = scale_for(self._peak) if self._unit == Unit.BYTES else (self._unit, 1)
        self.samples = sampling.sample(ledger, POINTS)
        self.stacks = Stacks(ledger, self.samples, peak)
        self._levels: dict[str, dict[str, pl.Series]] = {}
        self._is_resident = self._facts["allocator"] == RSS

    @property
    def has_times(self) -> bool:
        times = self.samples.rows["time"]
        return not times.has_nulls() and times.n_unique() > 1

    @property
    def usual_axis(self) -> str:
        """Time, unless start-up takes so much of it that the steps get more room among the events."""
        rows, starts = self.samples.rows, self._ledger.spans["line"]
        steady = (
            rows.filter(pl.col("line").is_between(starts[1], starts[-1])) if len(starts) > 1 else rows[:0]
        )
        if not self.has_times or steady.is_empty() or self._is_resident:
            return "time" if self.has_times else "event"
        time, event = (
            (steady[axis][-1] - steady[axis][0]) / (rows[axis][-1] - rows[axis][0] or 1) for axis in AXES
        )
        return "time" if time >= 0.75 * event else "event"

    def x(self, axis: str) -> pl.Series:
        return self.samples.rows[axis].cum_max()

    def thinning(self, what: str) -> str:
        shown, total = self.samples.rows.height, self.samples.events
        noun = "reading" if self._is_resident else "event"
        if shown == total:
            return f"All {counted(total, noun)}."
        return f"{shown:,} of {counted(total, noun)}: {what} of each stretch."

    @cached_property
    def _marks(self) -> pl.DataFrame:
        return marks_of(self._ledger)

    @cached_property
    def _resident(self) -> pl.DataFrame | None:
        resident = None if self._is_resident else self._ledger.resident
        return thin(timeline(resident), POINTS, "event") if resident else None

    @cached_property
    def _places(self) -> pl.DataFrame:
        """Where on the axes lies each line that anything is drawn at."""
        frames = [self._marks, *self._leaks.histories.values(), self._resident]
        lines = pl.concat([self._failed, *(rows["line"] for rows in frames if rows is not None)])
        return sampling.places(self._ledger, self.samples, lines)

    def _at(self, rows: pl.DataFrame, axis: str) -> pl.Series:
        """The rows' own times, if they have them, or else their lines' places."""
        places = rows["line"].replace_strict(self._places["line"], self._places[axis], default=None)
        return rows["time"].fill_null(places) if axis == "time" and "time" in rows.columns else places

    def figure(self, by: str = "role", axis: str | None = None) -> go.Figure:
        axis, rows, figure = axis or self.usual_axis, self.samples.rows, go.Figure()
        x, remarks = self.x(axis), [self.thinning("the highest")]
        if self._is_resident:
            remarks.append("All the RAM of the job's processes: Python's, the libraries' and TensorFlow's.")
            figure.add_trace(_level(RSS, x, rows["live_bytes"], self.scale, NEUTRALS[2], fill="tozeroy"))
        else:
            figure.add_traces(list(self._stack(by, x)))
            # The peak can be narrower than a pixel, and only a line is still drawn then.
            figure.add_trace(_level("total", x, rows["live_bytes"], self.scale, INK, width=0.6))
            remarks += [f"Small {by}s are in (other)."] * (OTHER in self._levels[by])
            remarks += ["Sizes include padding."] * (by != "role")
        # Where a stretch is as long as a step, the highs alone would hide how far the level falls.
        if self._ledger.spans.height > POINTS / 4 and rows.height < self.samples.events:
            figure.add_trace(_level("lowest of the stretch", x, rows["lowest"], self.scale, NEUTRALS[2]))
        remarks += self._add_leak(figure, self._facts["allocator"], axis, self.scale, "y")
        remarks += self._add_bounds(figure, axis)
        add_marks(figure, self._marks, self._at(self._marks, axis))
        remarks += self._add_resident(figure, axis)
        figure.update_layout(
            hovermode="x unified",
            hoverdistance=-1,
            legend_traceorder="reversed",
            xaxis_title=AXIS_TITLES[axis],
            yaxis_title=self.scale[0],
        )
        title = "Resident memory over time" if self._is_resident else f"Memory over time, by {by}"
        height = 440 + 90 * (self._resident is not None)
        return framed(figure, title, remarks, height, LEGEND_WIDTH + 130 * (by != "role"))

    def _stack(self, by: str, x: pl.Series) -> Iterator[go.Scatter]:
        if by not in self._levels:
            self._levels[by] = self.stacks.levels(by, None if by == "role" else len(NAMED))
        levels = self._levels[by]
        colours = ROLES if by == "role" else self._colours.of(levels)
        names = [name for name in ROLES if name in levels] if by == "role" else list(levels)
        # The group that a leak is in goes to the bottom, where the leak is drawn over it.
        leaking = self._rising(levels)
        names.sort(key=lambda name: name != leaking)
        for name in names:
            # A scope's own ops are not all of it, as they would be in the icicle.
            is_part = any(other.startswith(f"{name}/") for other in names)
            yield _level(
                name + " itself" * is_part,
                x,
                levels[name],
                self.scale,
                colours[name],
                width=0,
                stackgroup="live",
                fillcolor=colours[name],
                showlegend=(levels[name] >= VISIBLE_SHARE * self._peak).any(),
            )

    def _rising(self, levels: dict[str, pl.Series]) -> str | None:
        """The group whose floor rises most while the ledger leaks."""
        if (history := self._leaks.histories.get((self._own["process"], self._own["allocator"]))) is None:
            return None
        during = self.samples.rows["line"].is_between(history["line"][0], history["line"][-1])
        part = max(int(during.sum()) // 5, 1)

        def rise(name: str) -> int:
            own = levels[name].filter(during).to_list() or [0]
            return int(min(own[-part:]) - min(own[:part]))

        return max(levels, key=rise)

    def _add_leak(
        self, figure: go.Figure, allocator: str, axis: str, scale: tuple[str, int], yaxis: str
    ) -> list[str]:
        rows = self._leaks.rows.filter(allocator=allocator)
        rows = rows if allocator == RSS else rows.filter(process=self._own["process"])
        if rows.is_empty():
            return []
        history = self._leaks.histories[rows["process"][0], allocator]
        history = history.gather_every(-(-history.height // POINTS)).vstack(history[-1])
        x, name = self._at(history, axis), "leaked" + f" in {RSS}" * (yaxis != "y")
        style = {"yaxis": yaxis, "fill": "tozeroy", "fillpattern": _HATCHED, "width": 1.5}
        figure.add_trace(_level(name, x, history["bytes"], scale, ALARM, **style))
        figure.add_annotation(
            x=x[-1],
            y=history["bytes"][-1] / scale[1],
            yref=yaxis,
            text=f"leak: {leak_rate(rows)}",
            font_color=ALARM,
            **_pointing(x[-1] > self.x(axis)[-1] / 2),
        )
        return [plain(f"The hatched part is the leak{leak_origin(rows)}. {rows['advice'][0]}")]

    def _add_bounds(self, figure: go.Figure, axis: str) -> list[str]:
        """Adds the peak, the limit and the failures. Returns what there is to say about them."""
        x, scale, limit, remarks = self.x(axis), self.scale[1], self._facts["limit_bytes"], []
        at_peak, top = x[self.stacks.peak_sample], 1.2 * self._peak
        figure.add_annotation(
            x=at_peak,
            y=self._peak / scale,
            text=f"peak {amount(self._peak, self._unit)}",
            name="peak",
            **_pointing(at_peak > (x[0] + x[-1]) / 2),
        )
        if limit and limit <= 2.5 * self._peak:
            line = {"color": ALARM, "dash": "dash", "width": 1}
            figure.add_shape(
                **{
                    "type": "line",
                    "xref": "paper",
                    "x0": 0,
                    "x1": 1,
                    "y0": limit / scale,
                    "y1": limit / scale,
                },
                line=line,
                name=f"limit {amount(limit, self._unit)}",
                showlegend=True,
            )
            top = max(top, 1.15 * limit)
        elif limit:
            remarks.append(f"The limit of {amount(limit, self._unit)} is off the scale.")
        for number, at in enumerate(self._at(self._failed.head(_FAILURE_MARKS).to_frame(), axis)):
            figure.add_shape(
                **{"type": "line", "yref": "y domain", "x0": at, "x1": at, "y0": 0, "y1": 1},
                line={"color": ALARM, "width": 1.5},
                name="out of memory",
                showlegend=not number,
            )
        figure.update_layout(yaxis_range=[min(0, *self.samples.rows["lowest"]) / scale, top / scale])
        has_more = len(self._failed) > _FAILURE_MARKS
        return remarks + [f"The first {_FAILURE_MARKS} failures are marked."] * has_more

    def _add_resident(self, figure: go.Figure, axis: str) -> list[str]:
        """Adds a panel with a scale of its own: `rss` is never part of an allocator's total."""
        if (rows := self._resident) is None:
            return []
        highest = rows.select(pl.max("live_bytes")).item()
        scale, x = scale_for(highest), self._at(rows, axis).cum_max()
        style = {"yaxis": "y2", "fill": "tozeroy", "fillcolor": "rgba(106, 81, 163, 0.15)"}
        figure.add_trace(_level(RSS, x, rows["live_bytes"], scale, NEUTRALS[2], **style))
        figure.update_layout(
            xaxis_anchor="y2",
            yaxis_domain=[0.27, 0.95],
            yaxis2={
                "domain": [0, 0.21],
                "title": f"{RSS}, {scale[0]}",
                "range": [0, 1.2 * highest / scale[1]],
            },
        )
        return [
            f"Below it, {RSS} is all the RAM of the job's processes.",
            *self._add_leak(figure, RSS, axis, scale, "y2"),
        ]


def _pointing(from_the_left: bool) -> dict[str, object]:
    """An arrow whose label lies on the side that has the room."""
    side = {"ax": -22, "xanchor": "right"} if from_the_left else {"ax": 22, "xanchor": "left"}
    return {**side, "ay": -16, "arrowhead": 2, "arrowcolor": INK, "bgcolor": PAPER}
