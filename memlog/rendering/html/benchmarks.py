"""The report's section on benchmarks, from the rows of `memlog bench`."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import polars as pl

from memlog.analysis import bench
from memlog.analysis.bench_runs import bench_groups, bench_rows
from memlog.analysis.oom.holders import Row
from memlog.rendering.cells import MISSING, benchmark_name, cell_text, header_of, metric_text
from memlog.rendering.document import Paragraph
from memlog.rendering.html.parts import Bar, Bars, Box, Cell, Heading, Listing, Part
from memlog.schema.launch_record import text_of
from memlog.schema.tables import BAD_LOSS, Program, Status
from memlog.store.stored_run import StoredRun, has_rows
from memlog.text import counted, printable

_UNITS = {"throughput": "samples/s", "latency_ms": "ms", "seconds": "s"}
_HAS_BAD_LOSS = pl.col("note").str.contains(BAD_LOSS, literal=True).fill_null(False)
_NAMING = ("benchmark", "model", "batch_size")
_VALUE_CHARACTERS, _FEW_SETTINGS = 24, 4


def _settings(row: Row, keys: Sequence[str]) -> str:
    def text(key: str) -> str:
        value = text_of(row[key])
        # A list of devices says little but how many they are.
        is_list = key == "devices" and value.startswith("[") and len(value) > _VALUE_CHARACTERS
        return f"{value.count(',') + 1} devices" if is_list else f"{key}={value}"

    return printable(", ".join(text(key) for key in keys if row[key] is not None))


def _result(row: Row, metric: str) -> str:
    return f"{metric_text(row, metric)} {_UNITS[metric]}"


def _panel(title: str, groups: pl.DataFrame) -> Bars:
    """One model's configurations, the fastest first, named by the settings in which they differ."""
    metric, finished = bench.main_metric(groups), bench.fastest_first(groups)
    keys = [key for key in bench.keys_of(groups) if finished[key].n_unique() > 1]
    most = finished.select(pl.max(metric)).item() or 1

    def bar(row: Row) -> Bar:
        label = _settings(row, keys) or benchmark_name({"batch_size": None} | row)
        has_bad_loss = BAD_LOSS in (row["note"] or "")
        # A group's note can be that of a run that failed, and is not in its bar.
        note = row["note"] if has_bad_loss or row["ok"] == row["runs"] else None
        facts = row["_log"] and f"In {row['_log']}.", f"The mean of {row['ok']} runs." * (row["ok"] > 1), note
        note = " ".join(filter(None, facts))
        return Bar(label, _result(row, metric), row[metric] / most, note, "yellow" * has_bad_loss)

    lacking = int(groups["runs"].sum()) - int(finished["ok"].sum())
    remark = "Longer is faster." if metric == "throughput" else "Shorter is faster."
    remark += f" No result: {counted(lacking, 'run')}." * bool(lacking)
    return Bars(title, remark, list(map(bar, finished.rows(named=True))))


def _usual_settings(rows: pl.DataFrame, keys: Sequence[str]) -> Row:
    """The values that most runs have. Those of a sweep are what it is about, and none of them is usual."""
    commonest = (rows[key].drop_nulls().value_counts(sort=True).head(1) for key in keys)
    found = {own.columns[0]: own.item(0, 0) for own in commonest if own["count"].sum() > rows.height / 2}
    return found if len(keys) > _FEW_SETTINGS else {}


class Benchmarks:
    def __init__(self, runs: Sequence[StoredRun]) -> None:
        # That the launcher timed a traced job does not make it a benchmark, unless it is part of a sweep.
        def is_benchmark(run: StoredRun) -> bool:
            is_timed = (run.launch or {}).get("sweep") or (len(runs) > 1 and not has_rows(run, "events"))
            rows = run.benchmarks.filter((pl.col("benchmark") != Program.JOB.value) | bool(is_timed))
            return bool(rows.first().collect().height)

        self._logs = list(filter(is_benchmark, runs))

    @property
    def are_several(self) -> bool:
        return bool(self) and self._rows.height > 1

    def __bool__(self) -> bool:
        return bool(self._logs)

    @cached_property
    def _rows(self) -> pl.DataFrame:
        return bench_rows(self._logs)

    def findings(self) -> Iterator[Paragraph]:
        """How the runs ended, and each program's fastest."""
        rows = self._rows
        counts = rows["status"].value_counts().sort("count", "status", descending=[True, False]).rows()
        statuses = ", ".join(f"{count:,} {status}" for status, count in counts)
        where = f" in {len(self._logs):,} logs" * (len(self._logs) > 1)
        yield Paragraph(f"{counted(rows.height, 'benchmark run')}{where}: {statuses}.", "bold")
        if diverged := rows.filter(_HAS_BAD_LOSS).height:
            yield Paragraph(f"In {diverged:,} of them the loss is not a finite number.", "yellow")
        if rows["traced"].any():
            yield Paragraph("Those with a peak were traced, which slows a job.")
        for own in rows.partition_by("benchmark"):
            finished, metric = bench.fastest_first(own), bench.main_metric(own)
            if finished.height < 2:
                continue
            keys = [key for key in bench.varying_keys(own) if key not in _NAMING]

            def named(row: Row, keys: list[str] = keys, metric: str = metric) -> str:
                where = row["run"] if len(self._logs) > 1 else _settings(row, keys)
                return f"{benchmark_name(row)}{f' ({where})' * bool(where)}, with {_result(row, metric)}"

            best, sound = finished.row(0, named=True), finished.filter(~_HAS_BAD_LOSS)
            sentence = f"The fastest of {best['benchmark']} is {named(best)}."
            if BAD_LOSS in (best["note"] or ""):
                sentence += f" {best['note']}"
                sentence += "".join(
                    f" The fastest without that is {named(row)}." for row in sound[:1].rows(named=True)
                )
            yield Paragraph(
                sentence + " These runs are of different models." * (finished["model"].n_unique() > 1)
            )

    def parts(self) -> Iterator[Part]:
        yield from (Heading(2, "Benchmarks"), self._table())
        groups = bench_groups(self._logs)[0]
        keys = bench.keys_of(groups)
        is_only = (
            (pl.col("run").n_unique() == 1) & (len(self._logs) > 1) & (bench.REPEAT not in self._rows.columns)
        )
        finished = self._rows.filter(status=Status.OK.value)
        logs = finished.group_by(keys).agg(_log=pl.when(is_only).then(pl.first("run")))
        groups = groups.join(logs, on=keys, how="left", nulls_equal=True, maintain_order="left")
        panels = [
            _panel(": ".join(filter(None, names)), own)
            for names, own in groups.partition_by("benchmark", "model", as_dict=True).items()
            if bench.fastest_first(own).height > 1
        ]
        if not panels:  # one run of each model
            programs = groups.partition_by("benchmark", as_dict=True).items()
            panels = [_panel(name, own) for (name,), own in programs if bench.fastest_first(own).height > 1]
        yield Box("pair", panels)

    def _table(self) -> Listing:
        """A run's name, result and reason side by side. Its other settings share a cell."""
        rows = self._rows
        keys = [key for key in bench.distinct_keys(rows) if key not in _NAMING]
        keys += [bench.REPEAT] * (bench.REPEAT in rows.columns and rows[bench.REPEAT].n_unique() > 1)
        usual = _usual_settings(rows, keys)
        figures = [name for name in (*bench.METRICS, "peak_bytes") if rows[name].count()]

        def cells(row: Row) -> dict[str, Cell]:
            has_bad_loss = BAD_LOSS in (row["note"] or "")
            settings = _settings(row, [key for key in keys if row[key] != usual.get(key)])
            status = row["status"] + ", bad loss" * has_bad_loss
            style = "red" if row["status"] != Status.OK else "yellow" * has_bad_loss
            return {
                **({"log": printable(row["run"])} if len(self._logs) > 1 else {}),
                "run": printable(benchmark_name(row)),
                "status": [status, status, style],
                **{
                    header_of(name): [
                        -1 if row[name] is None else row[name],
                        (metric_text(row, name) or MISSING)
                        if name in bench.METRICS
                        else cell_text(name, row[name]),
                    ]
                    for name in figures
                },
                **({"note": printable(row["note"] or "")} if rows["note"].count() else {}),
                **({"settings": [settings, settings, "minor"]} if keys else {}),
            }

        table = list(map(cells, rows.rows(named=True)))
        remark = f"Left out of the settings, as most runs have them: {_settings(usual, list(usual))}." * bool(
            usual
        )
        return Listing("Each run", remark, list(table[0]), [list(row.values()) for row in table])
