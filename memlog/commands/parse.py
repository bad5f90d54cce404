from pathlib import Path
from typing import Annotated

import typer

import memlog
from memlog.commands import options
from memlog.commands.options import Format
from memlog.errors import MemlogError


def parse(
    logs: Annotated[
        list[Path], typer.Argument(help="Logs, plain or compressed; - is standard input.", readable=False)
    ],
    name: Annotated[str | None, typer.Option(help="The run's name. By default, the file's.")] = None,
    parser: Annotated[
        list[str] | None, typer.Option(help="Use only this parser: bfc, log_memory or dispatch. Repeatable.")
    ] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Let --name replace another log's run.")] = False,
    format: options.FormatOption = Format.TABLE,
    data: options.DataOption = None,
) -> None:
    """Parse logs into stored runs."""
    from memlog.commands import shared
    from memlog.library import describe
    from memlog.rendering import console
    from memlog.store.store import Store

    if name is not None and len(logs) > 1:
        raise MemlogError("--name names one run. Give one log with it.")
    parsed, failures = [], []
    for log in logs:
        try:
            with console.progress_bar(log.name) as progress:
                run = memlog.parse(
                    log, name=name, data=data, parsers=parser or (), replace=replace, progress=progress
                )
        except MemlogError as error:
            failures.append(str(error))
            continue
        parsed.append(run.name)
        for warning in run.warnings:
            console.warn(f"{run.name}: {warning}")
    if parsed:
        rows = describe(Store(data), parsed)
        shared.print_rows(rows.drop("parsed_at", "source") if format is Format.TABLE else rows, format)
    if failures:
        raise MemlogError("\n\n".join(dict.fromkeys(failures)))
