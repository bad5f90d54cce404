from memlog.commands import options
from memlog.errors import NoRecordsError
from memlog.rendering.formats import Format


def leaks(
    run: options.RunArgument = None,
    limit: options.LimitOption = None,
    step_marker: options.MarkerOption = None,
    allocator: options.AllocatorOption = None,
    format: options.FormatOption = Format.TABLE,
    data: options.DataOption = None,
) -> None:
    """Show what grows with each step, epoch or model, and why."""
    from memlog.analysis.leaks.verdict import Verdict, leaks_of
    from memlog.analysis.support.run_tables import code_of
    from memlog.commands import choosing
    from memlog.rendering.leak_report import leak_report
    from memlog.rendering.terminal import console
    from memlog.rendering.terminal.blocks import print_blocks
    from memlog.rendering.terminal.tables import print_rows

    try:
        opened = choosing.open_run(run, data)
    except NoRecordsError:
        doubt = "This log: can't tell whether it leaks, because it has no trace. Use `memlog run`."
        verdict, warnings, code = Verdict(doubts=[doubt]), [], {}
    else:
        verdict = leaks_of(opened, allocator, limit, step_marker)
        warnings, code = opened.warnings, code_of(opened)
    if format is Format.TABLE:
        print_blocks(leak_report(verdict, code), console.results())
    else:
        print_rows(verdict.rows, format)
    console.warn(*warnings + verdict.doubts * (format is not Format.TABLE))
