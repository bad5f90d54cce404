from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from memlog.commands import options
from memlog.commands.options import Format
from memlog.errors import MemlogError

_WIDEST_CHART = 160
_CHART_IN_A_PIPE = 100


class Axis(StrEnum):
    TIME = "time"
    EVENT = "event"


def _save_page(page: str, path: Path) -> None:
    try:
        path.write_text(page, encoding="utf-8")
    except OSError as error:
        raise MemlogError(f"{path} cannot be written: {error.strerror}. Choose another path.") from None


def timeline(
    run: options.RunArgument = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write an interactive page to this .html file.")
    ] = None,
    axis: Annotated[Axis | None, typer.Option(help="By default time, where the log has it.")] = None,
    points: Annotated[
        int | None, typer.Option(help="Thin rows and pages to this many points, keeping the peak.")
    ] = None,
    allocator: options.AllocatorOption = None,
    format: options.FormatOption = Format.TABLE,
    data: options.DataOption = None,
) -> None:
    """Chart live memory over time."""
    from memlog.analysis.timeline import choose_axis
    from memlog.commands import shared
    from memlog.rendering import console, screens
    from memlog.rendering.chart import text_chart

    # The ending also keeps a slip of the hand from overwriting a log.
    if output and output.suffix.lower() not in (".html", ".htm"):
        raise MemlogError(f"{output} would be a web page. Give it the ending .html.")
    opened, along = shared.open_run(run, data), axis and axis.value
    peaks = opened.peak(allocator=allocator)
    if output:
        figure = opened.timeline_figure(allocator=allocator, points=points, axis=along)
        _save_page(figure.to_html(config={"displaylogo": False, "showSendToCloud": False}), output)
        console.note(f"Wrote {output}.")
    if format is not Format.TABLE:
        shared.print_rows(opened.timeline(allocator=allocator, points=points, axis=along), format)
    elif not output:
        series, screen = opened.timeline(allocator=allocator), console.results()
        along = choose_axis(series, along)
        width = min(screen.width, _WIDEST_CHART if screen.is_terminal else _CHART_IN_A_PIPE)
        for index, row in enumerate(peaks.rows(named=True)):
            screen.line(min(index, 1))
            screen.print(screens.peak_heading(row, peaks))
            if (rows := series.filter(process=row["process"], allocator=row["allocator"])).height:
                screen.print("", text_chart(rows, along, width, screen.options.ascii_only), sep="\n")
    shared.print_caveats(opened, peaks)
