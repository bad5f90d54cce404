"""Times a command, and notes its memory."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

MIB = 1 << 20
RSS_UNIT = 1 if sys.platform == "darwin" else 1024  # the bytes in one of `ru_maxrss`
Command = list[str | Path]


@dataclass(frozen=True)
class Measurement:
    seconds: float
    resident_bytes: int
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:6.2f} s {self.resident_bytes / MIB:6,.0f} MiB"


def spread(ratios: list[float]) -> str:
    return f"{statistics.median(ratios):.2f} (from {min(ratios):.2f} to {max(ratios):.2f})"


def memlog(*arguments: str | Path) -> Command:
    return [sys.executable, "-m", "memlog", *arguments]


def measure(command: Command, keeps_output: bool = False) -> Measurement:
    """Runs a new process, so that start-up counts."""
    start, output = time.perf_counter(), subprocess.PIPE if keeps_output else subprocess.DEVNULL
    with (
        tempfile.TemporaryFile("w+") as errors,
        subprocess.Popen(command, stdout=output, stderr=errors, text=True) as process,
    ):
        printed = process.stdout.read() if process.stdout else ""
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode and not (process.returncode == 1 and "check" in command):
            errors.seek(0)
            sys.exit(f"{errors.read()}{' '.join(map(str, command))} failed with status {process.returncode}.")
    return Measurement(time.perf_counter() - start, usage.ru_maxrss * RSS_UNIT, printed)
