"""Runs the example jobs now, and compares with `get_memory_info`."""

import json
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.conftest import ROOT, without


@pytest.mark.skipif(
    not find_spec("tensorflow") and not os.environ.get("CI"), reason="TensorFlow is not installed"
)
@pytest.mark.parametrize("mode", ["graph", "eager", "xla"])
def test_the_peak_equals_tensorflows_counter(parse, mode):
    examples = ROOT / "examples"
    record = [sys.executable, examples / "record.py", "--set", "CUDA_VISIBLE_DEVICES=-1", "job.log"]
    subprocess.run(
        [*record, examples / "convnet.py", "--mode", mode, "--batch", "20"], check=True, timeout=600
    )
    truth = json.loads(Path("job.json").read_text())["tensorflow_peak_bytes"]

    run = parse(without(Path("job.log").read_text(), "New Peak"))

    assert run.peak().select("peak_bytes", "basis").rows() == [
        (pytest.approx(truth, rel=0.001), "reconstructed")
    ]
    assert run.peak("op").filter(op="(unattributed)")["bytes"].sum() <= 0.05 * truth
