"""The benchmark results of stored runs, with the peak of each."""

import logging
import os
from collections.abc import Sequence

import polars as pl

from memlog.analysis import bench
from memlog.analysis.oom.holders import failures_of
from memlog.analysis.oom.reasons import reason
from memlog.analysis.support.run_tables import all_tables
from memlog.errors import MemlogError
from memlog.store.store import Store
from memlog.store.stored_run import StoredRun, manifest_of, reading
from memlog.text import listed

_notices = logging.getLogger("memlog")


def _with_oom_notes(rows: pl.DataFrame, run: StoredRun) -> pl.DataFrame:
    """Starts the note of each run that ran out of memory with the verdict of `memlog oom`."""
    if not rows["oom_line"].count():
        return rows
    with failures_of(run) as failures:
        own = failures.each.filter(pl.col("line").is_in(rows["oom_line"].implode())).rows(named=True)
    notes = {failure["line"]: f"{failure['verdict'].capitalize()}: {reason(failure)}" for failure in own}
    verdict = pl.col("oom_line").replace_strict(notes, default=None, return_dtype=pl.String)
    return rows.with_columns(note=pl.coalesce(verdict + " " + pl.col("note"), verdict, "note"))


def _of_run(run: StoredRun) -> pl.DataFrame:
    """One run's rows. Where its job ran against a server, the memory is the server's."""
    server = (run.launch or {}).get("server")
    folder = server and Store(run.path.parent).folder_of(server)
    traced = StoredRun(server, folder) if server and folder else run
    with reading(run):
        source = os.fsencode(manifest_of(run).source).decode(errors="replace")
        rows = _with_oom_notes(run.benchmarks.collect(), run).with_columns(
            run=pl.lit(run.name), source=pl.lit(source)
        )
        ledgers = all_tables(traced)
        return bench.with_memory(rows, ledgers if ledgers.allocators.height else all_tables(run))


def _rows(runs: Sequence[StoredRun]) -> pl.DataFrame:
    if not runs or (rows := pl.concat(map(_of_run, runs))).is_empty():
        raise MemlogError(
            "There are no benchmark results here. memlog reads tf_cnn_benchmarks, benchmark_model, Keras, "
            "the Model Garden, MLPerf, RECom and Salus, from a log that has both standard output and "
            "standard error."
        )
    if without := [
        run.name for run in runs if run.name not in rows["run"] and not (run.launch or {}).get("is_server")
    ]:
        _notices.warning("No benchmark results in: %s.", listed(without))
    return bench.widened(rows)


def _keys(by: str | Sequence[str] | None) -> list[str]:
    return [key.strip() for keys in ([by] if isinstance(by, str) else by or ()) for key in keys.split(",")]


def bench_rows(
    runs: Sequence[StoredRun], by: str | Sequence[str] | None = None, baseline: str | None = None
) -> pl.DataFrame:
    """A row per benchmark run or, with `by` or `baseline`, per group."""
    rows = _rows(runs)
    return bench.compared(rows, _keys(by), baseline) if by or baseline is not None else rows


def bench_groups(
    runs: Sequence[StoredRun], by: str | Sequence[str] | None = None, baseline: str | None = None
) -> tuple[pl.DataFrame, str | None]:
    """The groups that a figure shows, and the key that the baseline is a value of."""
    rows = _rows(runs)
    contender = None if baseline is None else bench.baseline_of(rows, baseline)[0]
    keys = _keys(by) or bench.varying_keys(rows, [contender] if contender else [])
    return bench.compared(rows, ["model", *keys], baseline), contender
