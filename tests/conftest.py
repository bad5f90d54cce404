import json
import os
import sys
import time
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import pytest
import regex
from hypothesis import HealthCheck, settings
from typer.testing import CliRunner
from xopen import xopen

import memlog
from memlog.cli import app
from memlog.reading import lines

ROOT = Path(__file__).parent.parent
RECORDED = ROOT / "fixtures" / "recorded"
CONSTRUCTED = ROOT / "fixtures" / "constructed"
PROBED = ROOT / "fixtures" / "probed" / "tf2.22-convnet-graph.log.zst"
SHARED_LOGS = ROOT.parent / "shared" / "logs"

needs_shared_logs = pytest.mark.skipif(not SHARED_LOGS.is_dir(), reason="../shared/logs is absent")

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def text_of(log):
    with xopen(log, "rb", threads=0) as file:
        return file.read().decode()


def fixture_text(name):
    return text_of(RECORDED / f"{name}.log.zst")


def tensorflow_peak(name):
    return json.loads((RECORDED / f"{name}.json").read_text())["tensorflow_peak_bytes"]


def page(name):
    return (ROOT / name).read_text(encoding="utf-8")


def blocks(name, language):
    return regex.findall(rf"(?s)```{language}\n(.*?)```", page(name))


def without(text, unwanted):
    return "".join(line for line in text.splitlines(keepends=True) if unwanted not in line)


def command(*arguments):
    """For a test that needs memlog in a process of its own."""
    return [sys.executable, "-m", "memlog", *map(os.fspath, arguments)]


def wait_until(is_done, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := is_done()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found


def bytes_by(rows, key="op"):
    return dict(rows.select(key, "bytes").rows())


@pytest.fixture(autouse=True)
def empty_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MEMLOG_DATA", raising=False)


@pytest.fixture
def parse(tmp_path):
    """Parses a Trace, text or bytes, optionally in batches of about `batch_bytes`."""
    numbers = count()

    def parse_content(content, batch_bytes=None, **options):
        content = content.text() if hasattr(content, "text") else content
        path = tmp_path / f"job{next(numbers)}.log"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        with pytest.MonkeyPatch.context() as patch:
            if batch_bytes:
                patch.setattr(lines, "PIECE_BYTES", batch_bytes)
            return memlog.parse(path, **options)

    return parse_content


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def rows(self):
        return json.loads(self.out)


@pytest.fixture
def cli():
    def run(*arguments, stdin=None):
        result = CliRunner().invoke(app, list(map(os.fspath, arguments)), input=stdin, catch_exceptions=False)
        return Outcome(result.exit_code, result.stdout, result.stderr)

    return run
