"""Finds the log that `memlog watch` is to follow."""

import os
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from memlog.errors import MemlogError
from memlog.reading.source import STANDARD_INPUT
from memlog.store import names
from memlog.store.listing import not_found
from memlog.store.origin import Origin
from memlog.store.store import Store

# A job that was started in the background a moment ago has no log yet.
_PATIENCE_SECONDS = 3
_RECENT, _SILENT_SECONDS = 16, 600


@dataclass(frozen=True)
class WatchedLog:
    name: str
    path: Path
    may_grow: bool


def _launched(store: Store, name: str) -> WatchedLog:
    """The launcher stores a run when its job has ended, however that was."""
    log, stored = store.log_path(name), store.manifest_of(name)
    return WatchedLog(name, log, may_grow=not (stored and stored.origin == Origin.of(log)))


def _latest(store: Store) -> WatchedLog | None:
    """The launched job that wrote last, of those that are running if any is."""
    pattern, written = store.log_path("*"), {}
    for log in pattern.parent.glob(pattern.name):
        with suppress(OSError):
            written[log.name.removesuffix(pattern.name[1:])] = log.stat().st_mtime
    if not written:
        return None
    recent = [
        _launched(store, name) for name in sorted(written, key=written.__getitem__, reverse=True)[:_RECENT]
    ]
    # The log of a run that was deleted is not stored either, but the launcher is never silent for long.
    return next(
        (log for log in recent if log.may_grow and time.time() - written[log.name] < _SILENT_SECONDS),
        recent[0],
    )


def _find(store: Store, run: str | None) -> WatchedLog | None:
    if run is None:
        return _latest(store)
    if os.path.isfile(run):  # noqa: PTH113 - never raises
        return WatchedLog(run, Path(run), may_grow=True)
    if names.is_valid(run) and store.log_path(run).is_file():
        return _launched(store, run)
    if stored := store.manifest_of(run):
        if not (stored.origin and stored.origin.is_still_there()):
            raise MemlogError(
                f"The log of the run {run!r} is gone, so it cannot grow. Try `memlog report {run}`."
            )
        return WatchedLog(run, Path(stored.origin.path), may_grow=True)
    if run == STANDARD_INPUT or os.path.exists(run):  # noqa: PTH110 - never raises
        raise MemlogError(
            f"{run} is not a file. Give one job's log. A pipe would end the job when the screen is closed."
        )
    return None


def find_log(store: Store, run: str | None) -> WatchedLog:
    """`run` is a log's path or a run's name. None is the launched job that is running, or the last."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not ((log := _find(store, run)) and (run or log.may_grow)) and time.monotonic() < deadline:
        time.sleep(0.1)
    if log:
        return log
    if run:
        raise not_found(store, run)
    raise MemlogError(
        f"No job has been launched into {store.directory}. Start one with `memlog run`, or give a log's path."
    )
