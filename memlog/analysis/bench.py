"""How fast was each run of a benchmark, and how do they compare?"""

from collections.abc import Sequence

import polars as pl

from memlog.analysis.peak import peaks
from memlog.analysis.support.run_tables import RunTables
from memlog.errors import MemlogError
from memlog.schema import tensorflow_names
from memlog.schema.basis import Basis
from memlog.schema.tables import LEDGER, Memory, Program, Status

# The rows that `bench` gives, before their parameters.
ROWS = pl.Schema(
    {
        "run": pl.String,
        "source": pl.String,
        "line": pl.Int64,
        "process": pl.String,
        "benchmark": pl.String,
        "model": pl.String,
        "batch_size": pl.Int64,
        "status": pl.String,
        "throughput": pl.Float64,
        "latency_ms": pl.Float64,
        "seconds": pl.Float64,
        "steps": pl.Int64,
        "ranks": pl.Int64,
        "traced": pl.Boolean,
        "peak_bytes": pl.Int64,
        "peak_basis": pl.String,
        "note": pl.String,
    }
)
METRICS = ("throughput", "latency_ms", "seconds")
_SPREAD = ("std", "min", "max")
GROUP_COLUMNS = (
    "runs",
    "ok",
    "speedup",
    "differs_in",
    *(f"{metric}_{figure}" for metric in METRICS for figure in _SPREAD),
)
REPEAT = "repeat"
_FIRST_KEYS = ("benchmark", "model", "variant", "target", "batch_size", "serve_workers")
_DERIVED = ("num_epochs", "batch_size_per_device", "steps_per_epoch", "library", "gpu", "traced")
_IS_OK = pl.col("status") == Status.OK.value


def with_memory(benchmarks: pl.DataFrame, ledgers: RunTables) -> pl.DataFrame:
    """Adds each run's highest level in any one ledger: a device's, if there is one."""
    found = peaks(ledgers).filter(pl.col("live_bytes").is_not_null(), unit="bytes")
    on_device = [tensorflow_names.place_of(name)[0] is Memory.DEVICE for name in found["allocator"]]
    found = found.filter(pl.Series(on_device, dtype=pl.Boolean)) if any(on_device) else found
    starts = benchmarks["line"]
    highest = (
        ledgers.totals.join(found.lazy().select(*LEDGER, peak_basis="basis"), on=LEDGER)
        .group_by(
            "peak_basis",
            row=(pl.lit(starts).search_sorted(pl.col("line"), "right").cast(pl.Int64) - 1).clip(0),
        )
        .agg(peak_bytes=pl.max("live_bytes"))
        .sort("peak_bytes")
        .unique("row", keep="last")
        .collect()
    )
    rows = benchmarks.with_columns(row=pl.int_range(pl.len())).join(
        highest, on="row", how="left", maintain_order="left"
    )
    reported = pl.col("reported_peak_bytes")
    return rows.with_columns(
        pl.col("peak_bytes").fill_null(reported),
        pl.col("peak_basis").fill_null(pl.when(reported.is_not_null()).then(pl.lit(Basis.REPORTED.value))),
        traced=pl.col("peak_bytes").is_not_null(),
    ).drop("row", "reported_peak_bytes")


def _typed(column: pl.Series) -> pl.Series:
    """The column as numbers or flags, if that loses nothing: a version such as `1.10` stays text."""
    if column.drop_nulls().is_in(["true", "false"]).all():
        return column == "true"
    for dtype in pl.Int64, pl.Float64:
        cast = column.cast(dtype, strict=False)
        if column.name != "tensorflow" and cast.cast(pl.String).equals(column) and cast.is_finite().all():
            return cast
    return column


def widened(rows: pl.DataFrame) -> pl.DataFrame:
    """The rows with a column for each parameter."""
    columns: dict[str, list[str | None]] = {}
    for row, parameters in enumerate(rows["parameters"].to_list()):
        for parameter in parameters:
            name = parameter["name"]
            # Polars reads `*` and `^...$` as patterns, and a terminal reads escapes.
            name = "".join(char if char.isalnum() else "_" for char in name)
            name = f"given_{name}" if name in ROWS or name in GROUP_COLUMNS else name
            if name not in columns:
                columns[name] = [None] * rows.height
            columns[name][row] = parameter["value"]
    return rows.select(*ROWS).hstack(
        [_typed(pl.Series(name, values, pl.String)) for name, values in columns.items()]
    )


def _settings(rows: pl.DataFrame) -> pl.DataFrame:
    """The columns that say what was run, the usual keys first. A search's batch size is its result."""
    names = [name for name in rows.columns if name not in ROWS and name != REPEAT]
    ordered = dict.fromkeys([*(key for key in _FIRST_KEYS if key in rows.columns), *names, "traced"])
    is_search = pl.col("benchmark") == Program.RECOM_THROUGHPUT.value
    return rows.select(*ordered).with_columns(batch_size=pl.when(~is_search).then("batch_size"))


def varying_keys(rows: pl.DataFrame, known: Sequence[str] = ()) -> list[str]:
    """The fewest columns that, with those `known`, tell every configuration from the others.

    A failed run may not have printed all its settings, so what it lacks does not tell it apart.
    """
    settings = rows.select(known).with_columns(_settings(rows)) if known else _settings(rows)
    found: list[str] = []
    for name in settings.columns:
        values = pl.col(name).filter(pl.col("_ok") | pl.col(name).is_not_null())
        groups = settings.with_columns(_ok=rows.select(_IS_OK).to_series(), _all=0).group_by(
            "_all", *known, *found
        )
        if name not in known and (groups.agg(_kinds=values.n_unique())["_kinds"] > 1).any():
            found.append(name)
    return found


def distinct_keys(rows: pl.DataFrame) -> list[str]:
    """Those of `varying_keys`, and any other that varies within a program and does not just restate one."""
    found = varying_keys(rows)
    for settings in _settings(rows.filter(_IS_OK)).partition_by("benchmark"):
        for name in (name for name in settings.columns if name not in (*found, *_DERIVED)):
            kinds = settings[name].n_unique()
            restates = (settings.n_unique([key, name]) == settings[key].n_unique() == kinds for key in found)
            if kinds > 1 and not any(restates):
                found.append(name)
    return found


def require_columns(rows: pl.DataFrame, names: Sequence[str]) -> None:
    keys = [
        name for name in rows.columns if name not in (*METRICS, "status", "peak_bytes", "peak_basis", "note")
    ]
    if unknown := [name for name in names if name not in keys]:
        raise MemlogError(f"These runs cannot be grouped by {unknown[0]!r}. Choose from: {', '.join(keys)}.")


def grouped(rows: pl.DataFrame, by: Sequence[str]) -> pl.DataFrame:
    """A row per group, with the mean and the spread of its runs that went well.

    Programs count different things, and tracing slows a job, so neither is ever mixed.
    """
    require_columns(rows, by)
    keys = list(dict.fromkeys([*["benchmark"] * (rows["benchmark"].n_unique() > 1), *by]))
    if "traced" not in keys and rows.filter(_IS_OK)["traced"].n_unique() > 1:
        keys.append("traced")
    if "batch_size" in keys and rows["benchmark"].n_unique() > 1:
        rows = rows.with_columns(_settings(rows)["batch_size"])
    others = [name for name in varying_keys(rows, keys) if name != "traced"]
    differing = [pl.when(pl.col(name).filter(_IS_OK).n_unique() > 1).then(pl.lit(name)) for name in others]
    figures = {}
    for metric in METRICS:
        values = pl.col(metric).filter(_IS_OK)
        figures[metric] = values.mean()
        figures |= {f"{metric}_{figure}": getattr(values, figure)() for figure in _SPREAD}
    unless_key = {"benchmark": pl.first("benchmark"), "traced": pl.col("traced").any()}
    return rows.group_by(keys, maintain_order=True).agg(
        status=pl.when(_IS_OK.any()).then(pl.lit(Status.OK.value)).otherwise(pl.first("status")),
        runs=pl.len().cast(pl.Int64),
        ok=_IS_OK.sum().cast(pl.Int64),
        **figures,
        **{name: value for name, value in unless_key.items() if name not in keys},
        peak_bytes=pl.col("peak_bytes").filter(_IS_OK).max(),
        differs_in=pl.concat_str(differing or [pl.lit("")], separator=", ", ignore_nulls=True).replace(
            "", None
        ),
        note=pl.col("note").drop_nulls().first(),
    )


def main_metric(rows: pl.DataFrame) -> str:
    """What one program's runs are compared by."""
    order = ["latency_ms"] * (rows["benchmark"][0] == Program.RECOM_LATENCY) + list(METRICS)
    return next((metric for metric in order if rows[metric].count()), order[0])


def fastest_first(rows: pl.DataFrame) -> pl.DataFrame:
    """Those of one program's rows that finished with a result."""
    metric = main_metric(rows)
    finished = rows.filter(_IS_OK).drop_nulls(metric)
    return finished.sort(metric, descending=metric == "throughput", maintain_order=True)


def keys_of(groups: pl.DataFrame) -> list[str]:
    return groups.columns[: groups.columns.index("status")]


def _is(rows: pl.DataFrame, key: str, value: str) -> pl.Series:
    """Which rows have this value. An empty one stands for a setting that a run lacks."""
    return rows[key].cast(pl.String).fill_null("") == value


def baseline_of(rows: pl.DataFrame, baseline: str) -> tuple[str, str]:
    """The column and the value that `KEY=VALUE`, or a value alone, stands for."""
    key, equals, value = baseline.partition("=")
    if not equals:
        value, candidates = baseline, [*_settings(rows).columns, "run"]
        key = next((name for name in candidates if _is(rows, name, value).any()), "")
        if not key:
            raise MemlogError(f"No run has the value {value!r}. Give the baseline as KEY=VALUE.")
    require_columns(rows, [key])
    if not _is(rows, key, value).any():
        values = ", ".join(
            map(repr, rows[key].cast(pl.String).fill_null("").unique(maintain_order=True)[:20])
        )
        raise MemlogError(f"No run has {key}={value}. Its values are: {values}.")
    return key, value


def with_speedups(groups: pl.DataFrame, key: str, value: str) -> pl.DataFrame:
    """Adds each group's speed-up over the one that has the baseline's value and the same other keys."""
    others = [name for name in keys_of(groups) if name != key] or pl.lit(0)
    base = {metric: pl.col(metric).filter("_base").first().over(others) for metric in METRICS}
    by_latency = base["latency_ms"] / pl.col("latency_ms")
    speedup = pl.coalesce(
        pl.when(pl.col("benchmark") == Program.RECOM_LATENCY.value).then(by_latency),
        pl.col("throughput") / base["throughput"],
        by_latency,
        pl.when(pl.col("benchmark") == Program.JOB.value).then(base["seconds"] / pl.col("seconds")),
    )
    return groups.with_columns(_base=_is(groups, key, value)).with_columns(speedup=speedup).drop("_base")


def compared(rows: pl.DataFrame, by: Sequence[str], baseline: str | None) -> pl.DataFrame:
    """The rows in groups, with any speed-ups. Without `by`, each configuration is a group."""
    if baseline is None:
        return grouped(rows, by or varying_keys(rows) or ["model"])
    key, value = baseline_of(rows, baseline)
    return with_speedups(grouped(rows, [*(by or varying_keys(rows, [key])), key]), key, value)
