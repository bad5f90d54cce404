"""Times `memlog parse` beside a plain Python replay of the same log, in alternating rounds."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

MIB = 1 << 20


@dataclass(frozen=True)
class Measurement:
    seconds: float
    resident_bytes: int
    output: str


def measure(*arguments: str | Path) -> Measurement:
    """Runs a new Python process, so that start-up counts."""
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{' '.join(map(str, arguments))} failed with status {process.returncode}.")
    unit = 1 if sys.platform == "darwin" else 1024
    return Measurement(time.perf_counter() - start, usage.ru_maxrss * unit, output)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", type=Path)
    parser.add_argument("--replay", type=Path, help="a script that takes a log and prints its peak last")
    parser.add_argument("--rounds", type=int, default=5)
    given = parser.parse_args()

    with tempfile.TemporaryDirectory() as store:
        commands: dict[str, list[str | Path]] = {
            "memlog parse": ["-m", "memlog", "parse", given.log, "--data", store],
            "memlog peak --by op": ["-m", "memlog", "peak", "--by", "op", "--data", store],
            "memlog --help": ["-m", "memlog", "--help"],
        }
        if given.replay and given.replay.is_file():
            commands["replay"] = [given.replay, given.log]
        else:
            print("There is no replay to compare with. Give its path: make bench REPLAY=replay.py")
        rounds = [
            {name: measure(*command) for name, command in commands.items()} for _ in range(given.rounds)
        ]
        peak = json.loads(measure("-m", "memlog", "peak", "--format", "json", "--data", store).output)[0]
        stored = sum(path.stat().st_size for path in Path(store).rglob("*.parquet"))

    size = given.log.stat().st_size
    print(f"{given.log}: {size / MIB:,.0f} MiB, 1/{size / stored:.0f} of that stored, {os.cpu_count()} cores")
    for name in commands:
        seconds = statistics.median(round_[name].seconds for round_ in rounds)
        resident = max(round_[name].resident_bytes for round_ in rounds)
        print(f"{name:20} {seconds:6.2f} s (median) {resident / MIB:6.0f} MiB (highest)")
    peaks = {"memlog": peak["peak_bytes"]}
    if "replay" in commands:
        ratios = sorted(round_["replay"].seconds / round_["memlog parse"].seconds for round_ in rounds)
        print(f"replay / parse: {statistics.median(ratios):.2f} (from {ratios[0]:.2f} to {ratios[-1]:.2f})")
        peaks["the replay"] = int(rounds[0]["replay"].output.split()[-1])
    truth = peak["reported_peak_bytes"]
    for name, found in peaks.items() if truth else ():
        print(f"Peak by {name}: {found:,} bytes, {found - truth:+,} from TensorFlow's own")


if __name__ == "__main__":
    main()
