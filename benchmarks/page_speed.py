"""Gives the size of a log's report, and the time that Chromium takes to open and draw it.

python benchmarks/page_speed.py LOG...
"""

import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

from measuring import measure, memlog
from playwright.sync_api import Browser, sync_playwright

_ROUNDS = 5


def seconds_to_draw(browser: Browser, report: Path) -> float:
    with browser.new_context(offline=True) as context:
        page, start = context.new_page(), time.perf_counter()
        page.goto(report.as_uri())
        page.wait_for_selector("body[data-drawn]")
        return time.perf_counter() - start


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for log in sys.argv[1:]:
            report = Path(folder, "report.html")
            measure(memlog("parse", log, "--data", folder))
            written = measure(memlog("report", "--data", folder, "-o", report)).seconds
            drawn = statistics.median(seconds_to_draw(browser, report) for _ in range(_ROUNDS))
            size = report.stat().st_size / 1e6
            print(f"{log}: {size:.1f} MB, written in {written:.1f} s, drawn in {drawn:.1f} s")


if __name__ == "__main__":
    main()
