"""Cuts one process's lines into runs."""

from collections.abc import Callable

import regex

from memlog.engine.collector import MatchedLine
from memlog.parsers.benchmarks.bash_trace import PROGRAMS
from memlog.parsers.benchmarks.benchmark_run import BenchmarkRun, RunFailure, Step
from memlog.parsers.benchmarks.keras_bar import Bar, read_bar
from memlog.parsers.benchmarks.line_stages import Stage
from memlog.parsers.benchmarks.mlperf import MlperfEvents
from memlog.schema.tables import Program, Status

# Programs whose lines can follow one another's within a run. The later one of a pair is the more specific.
_REFINEMENTS = {
    (Program.CNN, Program.ALL_REDUCE),
    (Program.CNN, Program.SALUS),
    (Program.RECOM_LATENCY, Program.RECOM_THROUGHPUT),
    (Program.TIME_HISTORY, Program.MLPERF),
}
_FIGURES = ("throughput", "step_seconds", "microseconds", "milliseconds", "seconds", "batch", "mebibytes")
_KERAS = (Program.KERAS_FIT, Program.KERAS_INFERENCE)
# Two ranks' lines can be fused: `Num batches: 100Num batches: 100`.
_FUSED = regex.compile(
    r"(?:TensorFlow|Model|Dataset|Mode|Batch size|Num \w+|Devices|Data format|Variables): .*"
)


def _float(matched: MatchedLine, name: str) -> float | None:
    try:
        return float(matched.fields[name])
    except (KeyError, ValueError):
        return None


class RunSplitter:
    def __init__(self, process: str | None, runs: list[BenchmarkRun]) -> None:
        self._process, self._runs = process, runs
        self._run: BenchmarkRun | None = None
        self._command: BenchmarkRun | None = None
        self._waiting: list[RunFailure] = []  # for the next run
        self._waiting_line = 0
        self._events = MlperfEvents()
        self._in_traceback = False
        self._last_failure: RunFailure | None = None
        self._traced_program: Program | None = None
        self._handlers: dict[str, Callable[[MatchedLine], None]] = {
            Stage.START: self._start,
            Stage.SETTING: self._setting,
            Stage.HEADER_END: self._header_end,
            Stage.EPOCH: self._epoch,
            Stage.STEP: self._step,
            Stage.BAR: self._bar,
            Stage.EVENT: self._event,
            Stage.RESULT: self._result,
            Stage.TRACEBACK: self._traceback,
            Stage.FAILURE: self._failure,
            Stage.ROOT_ERROR: self._root_error,
        }

    def read(self, matched: MatchedLine) -> None:
        self._handlers[matched.part](matched)

    def command(self, run: BenchmarkRun) -> None:
        """Starts the runs of a shell command, which may be another process's line."""
        self.finish()
        self._command = run
        self._run = run if self._process == run.process else None

    def finish(self) -> list[RunFailure]:
        """Returns the failures that belong to no run of this process."""
        waiting, self._waiting = self._waiting, []
        if self._run and not self._run.is_finished:
            self._run.failures += waiting
        elif program := next((failure.program for failure in waiting if failure.program), None):
            if self._command and not self._command.has_started:
                self._command.failures += waiting
            elif not self._command:
                self._runs.append(
                    BenchmarkRun(
                        program, self._waiting_line, self._process, has_started=True, failures=waiting
                    )
                )
        else:
            return waiting
        return []

    def _begin(self, program: Program, line: int) -> BenchmarkRun:
        if self._run:
            self._run.next_line = line
        if (run := self._run) is None or run.has_started:
            run = self._run = BenchmarkRun(program, line, self._process)
            if self._command:
                run.given, run.command_line = dict(self._command.given), self._command.line
            self._runs.append(run)
        run.has_started = True
        run.early_failures, self._waiting = self._waiting, []
        return run

    def _current(self, program: Program) -> BenchmarkRun | None:
        """The open run, if a line of this program can be one of its lines."""
        if not (run := self._run):
            return None
        if (run.program, program) in _REFINEMENTS:
            run.program = program
        return run if run.program is program or (program, run.program) in _REFINEMENTS else None

    def _start(self, matched: MatchedLine) -> None:
        run = self._begin(Program(matched.fields["program"]), matched.line)
        if version := matched.get("version"):
            run.settings["tensorflow"], run.in_header = version, True
        elif path := matched.get("path"):
            run.settings["model"] = path.rstrip("/").rpartition("/")[2]

    def _setting(self, matched: MatchedLine) -> None:
        program = matched.get("program")
        run = self._current(Program(program)) if program else self._run
        if run and (key := matched.get("key")) and (program or run.in_header):
            value = _FUSED.sub("", matched.fields["value"]).strip()
            run.settings[key.strip().lower().replace(" ", "_")] = value
        if run and program == Program.ALL_REDUCE:
            run.in_header = False

    def _header_end(self, _: MatchedLine) -> None:
        if self._run:
            self._run.in_header = False

    def _epoch(self, matched: MatchedLine) -> None:
        number, total = matched.number("number") or 0, matched.number("total") or 0
        run = self._current(Program.KERAS_FIT)
        if not run or run.is_finished or number <= run.epoch[0] or total != run.epoch[1]:
            if self._run and self._run.program not in _KERAS and not self._run.is_finished:
                return
            run = self._begin(Program.KERAS_FIT, matched.line)
        run.epoch = number, total

    def _bar(self, matched: MatchedLine) -> None:
        text, run = matched.fields["value"], self._run
        if run and run.program is Program.KERAS_FIT:
            run.has_progress = True
        if (bar := read_bar(text)) and not (run and run.program not in _KERAS):
            self._whole_bar(bar, matched.line)
        # A bar leaves its line open, so what ends the job is written behind it.
        self._in_traceback |= "Traceback (most recent" in text
        if text.rstrip().endswith("Killed") and self._run:
            self._run.failures.append(RunFailure(Status.KILLED, "Killed"))

    def _event(self, matched: MatchedLine) -> None:
        for line in self._events.translate(matched):
            self.read(line)

    def _whole_bar(self, bar: Bar, line: int) -> None:
        total, run = bar.total, self._run
        step = Step(line, self._process, "epoch", None, None, None, bar.milliseconds, bar.loss)
        if bar.is_per_sample:
            step = step._replace(latency_ms=None, throughput=bar.milliseconds and 1000 / bar.milliseconds)
        if run and run.program is Program.KERAS_FIT:
            epoch, last = run.epoch[0], run.steps[-1] if run.steps else None
            is_own = run.settings.get("steps_per_epoch", str(total)) == str(total)
            # A callback may predict within an epoch, which gives a line without a loss.
            if is_own and step.loss is not None and not (last and last.step == epoch):
                run.steps.append(step._replace(step=epoch))
                run.settings["steps_per_epoch"] = str(total)
                run.is_finished = epoch >= run.epoch[1]
                run.includes_validation = bar.includes_validation
                return
            if not run.is_finished:
                return
        if not run or run.program is Program.KERAS_FIT or run.settings["steps_per_pass"] != str(total):
            run = self._begin(Program.KERAS_INFERENCE, line)
            run.settings["steps_per_pass"], run.is_finished = str(total), True
        run.steps.append(step._replace(kind="pass", step=len(run.steps) + 1))

    def _step(self, matched: MatchedLine) -> None:
        program, number = Program(matched.fields["program"]), matched.number("number")
        run = self._current(program)
        if run and program is Program.SALUS and run.steps and (run.is_finished or not number):
            run = None
        reached = (run.steps[-1].step or 0) if run and run.steps else 0
        if run and run.program is Program.TIME_HISTORY and (run.is_finished or (number or 0) <= reached):
            run, reached = None, 0
        run = run or self._begin(program, matched.line)
        run.has_started, run.in_header = True, False
        seconds = _float(matched, "seconds")
        first = matched.number("first")
        if (span := _float(matched, "span")) and (
            count := (number or 0) - (reached if first is None else first)
        ) > 0:
            seconds = span / count
        run.steps.append(
            Step(
                matched.line,
                self._process,
                matched.get("kind_of_step"),
                number,
                matched.number("batch"),
                _float(matched, "throughput"),
                _float(matched, "latency") if seconds is None else seconds * 1000,
                _float(matched, "loss"),
            )
        )

    def _result(self, matched: MatchedLine) -> None:
        program = Program(matched.fields["program"])
        figures = {name: value for name in _FIGURES if (value := _float(matched, name)) is not None}
        run = self._current(program)
        # A log can be cut down to its results, and then each one is a run. Horovod's ranks repeat one.
        if run and figures.keys() & run.results.keys():
            if run.settings.get("variables") == "horovod" or run.settings.get("mode", "").count("+"):
                return
            run = None
        if run is None and figures:
            run = self._begin(program, matched.line)
        if run:
            is_interim = matched.get("evaluated") and regex.search(r"(?i)train", run.settings.get("mode", ""))
            run.results |= figures
            run.has_started, run.in_header = True, False
            run.is_finished |= not is_interim

    def _traceback(self, matched: MatchedLine) -> None:
        self._in_traceback = True
        self._traced_program = PROGRAMS.get(matched.get("name") or "", self._traced_program)

    def _failure(self, matched: MatchedLine) -> None:
        # Libraries print the names of errors that they have dealt with.
        if matched.get("raised") and not self._in_traceback:
            return
        failure = self._last_failure = RunFailure(
            Status(matched.fields["status"]),
            matched.fields["name"],
            self._traced_program,
            matched.get("value"),
        )
        self._in_traceback, self._traced_program = False, None
        run = self._run
        # Into a file, Python writes its standard output last. A run's errors then come before its header.
        is_buffered = run and any(early.program for early in run.early_failures)
        if run and (self._command or not (run.is_finished or is_buffered)):
            run.failures.append(failure)
        else:
            self._waiting_line = self._waiting_line if self._waiting else matched.line
            self._waiting.append(failure)

    def _root_error(self, matched: MatchedLine) -> None:
        if (failure := self._last_failure) and "root error(s) found" in (failure.message or ""):
            failure.message = matched.fields["value"]
