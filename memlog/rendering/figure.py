"""Plotly figures."""

import html
from typing import Any

import plotly.graph_objects as go
import polars as pl
from plotly.subplots import make_subplots

from memlog.rendering.words import binary_size, ledger_name, printable
from memlog.tables import LEDGER

_UNITS = ("B", "KiB", "MiB", "GiB", "TiB")
_AXIS_TITLES = {"time": "Seconds into the log", "event": "Allocations and frees, in order"}
# From Okabe and Ito's palette, which colour-blind readers can tell apart.
_LINE, _FILL, _PEAK = "#0072B2", "rgba(0, 114, 178, 0.18)", "#D55E00"


def _plain(text: str) -> str:
    """Plotly reads tags and entities in its labels."""
    return html.escape(printable(text), quote=False)


def _add_panel(figure: go.Figure, row: int, series: pl.DataFrame, peak: dict[str, Any], axis: str) -> None:
    power = min(max(peak["peak_bytes"].bit_length() - 1, 0) // 10, len(_UNITS) - 1)
    unit, scale = _UNITS[power], 1024**power
    level = go.Scatter(
        x=series[axis].to_list(),
        y=(series["live_bytes"] / scale).to_list(),
        customdata=series.select("live_bytes", "live_count", "line").rows(),
        hovertemplate=f"%{{y:.2f}} {unit} (%{{customdata[0]:,}} bytes)<br>"
        "%{customdata[1]:,} blocks, at line %{customdata[2]:,}<extra></extra>",
        name=_plain(peak["allocator"]),
        mode="lines",
        line={"shape": "hv", "color": _LINE, "width": 1},
        fill="tozeroy",
        fillcolor=_FILL,
    )
    marker = go.Scatter(
        x=[series.filter(live_bytes=peak["peak_bytes"])[axis][0]],
        y=[peak["peak_bytes"] / scale],
        text=[f"peak {binary_size(peak['peak_bytes'])}"],
        name="peak",
        mode="markers+text",
        textposition="top center",
        textfont={"color": _PEAK},
        marker={"color": _PEAK, "size": 8},
        hoverinfo="skip",
        cliponaxis=False,
    )
    figure.add_traces([level, marker], rows=row, cols=1)
    top = 1.15 * peak["peak_bytes"] / scale
    figure.update_yaxes(title_text=f"Live memory ({unit})", range=[0, top], row=row, col=1)


def timeline_figure(
    title: str, series: pl.DataFrame, peaks: pl.DataFrame, axis: str, events: int
) -> go.Figure:
    """`series` is a timeline, perhaps thinned from `events` rows. Allocators never share a scale."""
    by_ledger = series.partition_by(LEDGER, as_dict=True)
    drawn = [peak for peak in peaks.rows(named=True) if (peak["process"], peak["allocator"]) in by_ledger]
    titles = [
        _plain(f"{ledger_name(peak, peaks)}: ")
        + f"{peak['peak_bytes']:,} bytes at the peak ({peak['basis']})"
        for peak in drawn
    ]
    figure = make_subplots(
        rows=len(drawn),
        subplot_titles=titles,
        shared_xaxes=axis == "time" and peaks["process"].n_unique() == 1,
    )
    for row, peak in enumerate(drawn, 1):
        rows = by_ledger[peak["process"], peak["allocator"]]
        if axis == "time":
            # Memory stays held from an allocator's last event to its process's.
            end = series.filter(process=peak["process"])["time"].max()
            rows = pl.concat([rows, rows.tail(1).with_columns(time=pl.lit(end))])
        _add_panel(figure, row, rows, peak, axis)
    shown = f"{events:,} events"
    if series.height < events:
        shown = f"{series.height:,} of {shown} are drawn, with the highest and lowest of each stretch"
    figure.update_xaxes(title_text=_AXIS_TITLES[axis], row=len(drawn), col=1)
    figure.update_layout(
        title={"text": _plain(title), "subtitle": {"text": shown}},
        template="plotly_white",
        showlegend=False,
        hovermode="x",
        height=220 + 320 * len(drawn),
        margin={"t": 120},
    )
    return figure
