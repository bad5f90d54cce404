"""A finished run's row: its identity, its status and its figures."""

from collections.abc import Iterable
from statistics import fmean, harmonic_mean, median
from typing import Any

import regex

from memlog.parsers.benchmarks.benchmark_run import BenchmarkRun, RunFailure, Step
from memlog.parsers.benchmarks.notes import about_ending, about_figures, about_loss
from memlog.schema.tables import Program, Status

# `tf_cpu` is the start of `tf_cpu_gpu`, so these are read from the right.
_RECOM_FILE = r"(?P<target>.+)_(?P<model>[^_]+)_(?P<{}>[0-9]+)\.[a-z.]+$"
_FILE_NAMES = {
    Program.RECOM_LATENCY: regex.compile("^l_" + _RECOM_FILE.format("batch_size")),
    Program.RECOM_THROUGHPUT: regex.compile("^t_" + _RECOM_FILE.format("serve_workers")),
    Program.SALUS: regex.compile(
        r"^(?P<model>.+)_(?P<batch_size>[0-9]+)\.(?P<executor>\w+)\.(?P<iterations>[0-9]+)iter\.(?P<repeat>[0-9]+)\."
    ),
}
_MODES = {
    "forward-only": "forward only",
    "BenchmarkMode.TRAIN": "training",
    "BenchmarkMode.EVAL": "evaluation",
    "BenchmarkMode.FORWARD_ONLY": "forward only",
    "BenchmarkMode.TRAIN_AND_EVAL": "training + evaluation",
}
_MILLISECONDS = {"step_seconds": 1000, "milliseconds": 1, "microseconds": 0.001}


def _whole(text: str | None) -> int | None:
    return (
        int(found[1])
        if (found := regex.fullmatch(r"([0-9]{1,12})(?:\.0)?(?: global)?", text or ""))
        else None
    )


def _parameters(run: BenchmarkRun, file_name: str) -> dict[str, str]:
    """The run's settings as the program prints them and, where those differ, as they were given."""
    pattern = _FILE_NAMES.get(run.program)
    named = found.groupdict() if pattern and (found := pattern.search(file_name)) else {}
    given, settings = named | run.given, dict(run.settings)
    if mode := settings.get("mode"):
        settings["mode"] = _MODES.get(mode, mode)
    has_header = run.program is Program.CNN or "tensorflow" in settings
    if has_header and (per_device := _whole(given.pop("batch_size", None))):
        settings.setdefault("batch_size_per_device", str(per_device))
        if given.get("variable_update") != "horovod":
            settings.setdefault("batch_size", str(per_device * (_whole(given.get("num_gpus")) or 1)))
    if "model" in named:
        settings["model"] = given["model"]
    differing = {
        f"given_{name}": value for name, value in given.items() if settings.get(name, value) != value
    }
    return given | settings | differing


def _steady(values: Iterable[float | None]) -> list[float]:
    """The values without the first step's, which builds and tunes the graph."""
    every = list(values)
    return [value for value in every[len(every) > 1 :] if value]


def _figures(run: BenchmarkRun, batch_size: int | None) -> tuple[float | None, float | None]:
    """Throughput and latency."""
    throughput, steps = run.results.get("throughput"), run.steps
    latency = sum(scale * run.results.get(name, 0) for name, scale in _MILLISECONDS.items())
    rates, latencies = _steady(step.throughput for step in steps), _steady(step.latency_ms for step in steps)
    if run.program in (Program.KERAS_FIT, Program.KERAS_INFERENCE):
        latency = median(latencies or [0])
        throughput = 1000 * batch_size / latency if batch_size and latency else median(rates or [0])
    elif run.program in (Program.TIME_HISTORY, Program.MLPERF):
        throughput, latency = throughput or harmonic_mean(rates or [0]), latency or fmean(latencies or [0])
    elif not run.is_finished:
        return None, None
    elif run.program is Program.SALUS:
        throughput, latency = throughput or harmonic_mean(rates or [0]), latency or fmean(latencies or [0])
    elif run.program is Program.RECOM_LATENCY:
        latency = fmean([step.latency_ms or 0 for step in steps] or [0])
    elif run.program is Program.RECOM_THROUGHPUT:
        latency = next((step.latency_ms or 0 for step in reversed(steps) if step.batch_size == batch_size), 0)
    return throughput or None, latency or None


def _worst(failures: Iterable[RunFailure]) -> RunFailure | None:
    return min(failures, key=lambda failure: list(Status).index(failure.status), default=None)


def _count(steps: list[Step]) -> int:
    """The number of distinct steps, since every rank prints each."""
    return len({(step.kind, step.line if step.step is None else step.step) for step in steps})


def _has_stopped_by_itself(run: BenchmarkRun) -> bool:
    """Whether a run that prints no last line was followed by other work, and not by its own next step."""
    if run.is_finished or not run.steps or (run.next_line or 0) <= run.steps[-1].line:
        return False
    is_after_an_epoch = run.program is Program.KERAS_FIT and run.steps[-1].step == run.epoch[0]
    return is_after_an_epoch or run.program is Program.TIME_HISTORY


def row_of(run: BenchmarkRun, file_name: str, launched: RunFailure | None) -> dict[str, Any]:
    """The run's row. `launched` is how the launcher saw the job end, which the log may not show."""
    parameters = _parameters(run, file_name)
    model, batch_size = parameters.pop("model", None), _whole(parameters.pop("batch_size", None))
    batch_size = int(run.results.get("batch", 0)) or batch_size
    failures = [] if run.is_finished else run.failures + run.early_failures
    if launched and launched.status is not Status.OK:
        failures = [failure for failure in run.failures if failure.status is Status.OOM] or (
            [launched] if launched.status is not Status.ERROR else [*failures, launched]
        )
    elif launched:
        failures = [failure for failure in failures if failure.status is Status.OOM]
    failure = _worst(failures)
    has_no_last_line = run.program in (Program.KERAS_FIT, Program.TIME_HISTORY, Program.JOB)
    has_stopped = not failure and _has_stopped_by_itself(run)
    is_done = run.is_finished or has_stopped or (launched and has_no_last_line)
    throughput, latency = (None, None) if failure else _figures(run, batch_size)
    status = failure.status if failure else Status.OK if is_done else Status.INCOMPLETE
    notes = [
        about_ending(run, status, failure, has_stopped),
        about_loss(run.steps),
        *about_figures(run, latency is not None, parameters.get("library")),
    ]
    return {
        "line": run.line,
        "process": run.process,
        "benchmark": run.program,
        "model": model,
        "batch_size": batch_size,
        "status": status,
        "throughput": throughput,
        "latency_ms": latency,
        "seconds": run.results.get("seconds"),
        "steps": _count(run.steps) if run.ranks > 1 else len(run.steps),
        "ranks": run.ranks,
        "reported_peak_bytes": round(min(run.results.get("mebibytes", 0), 1 << 40) * (1 << 20)) or None,
        "oom_line": failure and failure.line,
        "note": " ".join(note for note in notes if note) or None,
        "parameters": [{"name": name, "value": value} for name, value in parameters.items()],
    }
