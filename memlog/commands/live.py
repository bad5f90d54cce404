from memlog.commands import options
from memlog.commands.options import Format, Key


def live(
    run: options.RunArgument = None,
    by: options.ByOption = None,
    depth: options.DepthOption = None,
    top: options.TopOption = None,
    allocator: options.AllocatorOption = None,
    format: options.FormatOption = Format.TABLE,
    data: options.DataOption = None,
) -> None:
    """Count the live blocks, and show what is still live at the end of the log."""
    from memlog.commands import shared
    from memlog.rendering import console, screens
    from memlog.rendering.words import ledger_name, printable
    from memlog.tables import LEDGER

    opened = shared.open_run(run, data)
    if format is not Format.TABLE:
        shared.print_rows(opened.live(by and by.value, allocator=allocator, depth=depth, top=top), format)
    else:
        counts, key = opened.live(allocator=allocator), (by or Key.OP).value
        left = counts.clear()
        if by or counts["final_count"].sum():
            left = opened.live(key, allocator=allocator, depth=depth, top=shared.rows_to_show(top, format))
        shared.print_rows(counts, format)
        for rows in left.partition_by(LEDGER):
            name = ledger_name(rows.row(0, named=True), counts)
            console.results().print(
                f"\nStill live at the end, in {printable(name)}:\n", screens.breakdown_table(rows, key)
            )
        if counts["peak_count"].sum() and left.is_empty():
            last = opened.allocations.select("line").max().collect().item()
            console.note(
                "Nothing is left: TensorFlow frees everything as it exits. For what it held at its last "
                f"allocation, run `memlog peak --by op --at line:{last}`."
            )
    shared.print_caveats(opened, opened.peak(allocator=allocator))
