"""The figure of `memlog timeline`: a panel per allocator."""

from collections.abc import Iterator
from dataclasses import dataclass

import plotly.graph_objects as go
import polars as pl
from plotly.subplots import make_subplots

from memlog.analysis.timeline import counts_to_draw
from memlog.rendering.figures.frame import AXIS_TITLES, plain, scale_for
from memlog.rendering.figures.palette import PALETTE
from memlog.schema.tables import LEDGER
from memlog.text import amount, ledger_name

_LINE, _FILL, _PEAK = PALETTE[0], "rgba(0, 114, 178, 0.18)", PALETTE[5]


@dataclass(frozen=True)
class _Panel:
    title: str
    series: pl.DataFrame
    column: str
    unit: str  # "bytes", or what is counted
    label: str


def _add_panel(figure: go.Figure, row: int, panel: _Panel, axis: str) -> None:
    series, levels = panel.series, panel.series[panel.column]
    lowest, highest = series.select(low=pl.min(panel.column), high=pl.max(panel.column)).row(0)
    unit, scale, value = panel.unit, 1, f"%{{y:,}} {panel.unit}"
    if panel.unit == "bytes":
        unit, scale = scale_for(highest)
        value = f"%{{y:.2f}} {unit} (%{{customdata[0]:,}} bytes)"
    blocks = (
        "%{customdata[1]:,} blocks, " if panel.column == "live_bytes" and series["live_count"].count() else ""
    )
    level = go.Scatter(
        x=series[axis].to_list(),
        y=(levels / scale).to_list(),
        customdata=series.select("live_bytes", "live_count", "line").rows(),
        hovertemplate=f"{value}<br>{blocks}at line %{{customdata[2]:,}}<extra></extra>",
        name=plain(series["allocator"][0]),
        mode="lines",
        line={"shape": "hv", "color": _LINE, "width": 1},
        fill="tozeroy",
        fillcolor=_FILL,
    )
    marker = go.Scatter(
        x=[series[axis].filter(levels == highest)[0]],
        y=[highest / scale],
        text=[f"peak {amount(highest, panel.unit)}"],
        name="peak",
        mode="markers+text",
        textposition="top center",
        textfont={"color": _PEAK},
        marker={"color": _PEAK, "size": 8},
        hoverinfo="skip",
        cliponaxis=False,
    )
    figure.add_traces([level, marker], rows=row, cols=1)
    span = [1.15 * min(lowest, 0) / scale, 1.15 * highest / scale]
    figure.update_yaxes(title_text=panel.label.format(unit), range=span, row=row, col=1)


def _panels(series: pl.DataFrame, peaks: pl.DataFrame, axis: str) -> Iterator[_Panel]:
    by_ledger = series.partition_by(LEDGER, as_dict=True)
    for peak in peaks.rows(named=True):
        if (rows := by_ledger.get((peak["process"], peak["allocator"]))) is None:
            continue
        if axis == "time":
            # Memory stays held from an allocator's last event to its process's.
            end = series.filter(process=peak["process"])["time"].max()
            rows = pl.concat([rows, rows.tail(1).with_columns(time=pl.lit(end))])
        name, size = plain(ledger_name(peak, peaks)), peak["peak_bytes"]
        if rows["live_bytes"].count():
            figure = "no frees in the log" if size is None else f"{size:,} {peak['unit']} at the peak"
            yield _Panel(
                f"{name}: {figure} ({peak['basis']})", rows, "live_bytes", peak["unit"], "Live memory ({})"
            )
        for column, title in counts_to_draw(rows).items():
            yield _Panel(f"{name}: {title.lower()}", rows, column, title.split()[-1], title)


def timeline_figure(
    title: str, series: pl.DataFrame, peaks: pl.DataFrame, axis: str, events: int
) -> go.Figure:
    """Draws `series`, a timeline that may be thinned from `events` rows. Each allocator has its own scale."""
    drawn = list(_panels(series, peaks, axis))
    figure = make_subplots(
        rows=len(drawn),
        subplot_titles=[panel.title for panel in drawn],
        shared_xaxes=axis == "time" and peaks["process"].n_unique() == 1,
        vertical_spacing=0.3 / len(drawn),
    )
    for row, panel in enumerate(drawn, 1):
        _add_panel(figure, row, panel, axis)
    shown = f"{events:,} events"
    if series.height < events:
        shown = f"{series.height:,} of {shown} are drawn, with the highest and lowest of each stretch"
    figure.update_xaxes(title_text=AXIS_TITLES[axis], row=len(drawn), col=1)
    figure.update_layout(
        title={"text": plain(title), "subtitle": {"text": shown}},
        template="plotly_white",
        showlegend=False,
        hovermode="x",
        height=220 + 320 * len(drawn),
        margin={"t": 120},
    )
    return figure
