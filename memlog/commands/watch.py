import signal
import time
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from memlog.commands import options

if TYPE_CHECKING:
    from rich.console import Console

    from memlog.commands.watching import Watch

_FRAME_SECONDS, _LINE_SECONDS, _PRINTED_HEIGHT, _PRINTED_WIDTH = 0.1, 2.0, 36, 120


def _on_a_screen(watching: "Watch", name: str, terminal: "Console") -> None:
    from rich.console import Group
    from rich.live import Live
    from rich.text import Text

    from memlog.rendering.terminal.keyboard import keys
    from memlog.rendering.terminal.watch import screen

    drawn: tuple[object, ...] = ()
    footer = Text("q quits, and leaves the job running.", "dim")
    with keys() as typed, Live(console=terminal, screen=True, auto_refresh=False) as live:
        while b"q" not in typed().lower() and not watching.has_ended(_FRAME_SECONDS):
            status, quiet = watching.status, int(time.monotonic() - watching.updated_at)
            # Only a change is drawn, which spares a slow connection.
            if drawn != (drawn := (id(status), quiet, terminal.size)):
                live.update(
                    Group(screen(name, status, quiet, terminal, terminal.height - 1), footer), refresh=True
                )


def _into_a_pipe(watching: "Watch") -> None:
    from memlog.rendering.terminal.watch import status_line

    said = ""
    while not watching.has_ended(_LINE_SECONDS):
        if watching.status and said != (said := status_line(watching.status)):
            print(said, flush=True)


def watch(
    run: Annotated[
        str | None, typer.Argument(help="A run's name or a log's path. By default, the job that is running.")
    ] = None,
    limit: options.LimitOption = None,
    once: Annotated[
        bool, typer.Option("--once", help="Print the screen for the log as it is, and end.")
    ] = False,
    allocator: options.AllocatorOption = None,
    data: options.DataOption = None,
) -> None:
    """Show a running job's memory, step, largest lines and leaks, live. Quitting leaves the job alone."""
    from memlog.commands.watching import Watch
    from memlog.ingest.watched_log import find_log
    from memlog.rendering.terminal import console
    from memlog.rendering.terminal.watch import screen
    from memlog.sizes import read_size
    from memlog.store.store import Store

    size, log, terminal = limit and read_size(limit), find_log(Store(data), run), console.results()
    watching = Watch(replace(log, may_grow=log.may_grow and not once), allocator, size or None)
    # So that the terminal is put back as it was.
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt):
            if once:
                watching.has_ended(None)
            elif terminal.is_terminal and not terminal.is_dumb_terminal:
                _on_a_screen(watching, log.name, terminal)
            else:
                _into_a_pipe(watching)
    finally:
        signal.signal(signal.SIGTERM, before)
        watching.stop()
    terminal.width = terminal.width if terminal.is_terminal else _PRINTED_WIDTH
    terminal.print(screen(log.name, watching.status, 0, terminal, _PRINTED_HEIGHT))
