"""True peak memory from TensorFlow's logs.

    run = memlog.parse("err.txt")
    run.peak(by="op")

The names in `__all__` are the public interface. Every submodule is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from memlog._version import __version__
from memlog.errors import MemlogError

if TYPE_CHECKING:
    from memlog.library import open, parse, runs
    from memlog.run import Run

__all__ = ["MemlogError", "Run", "__version__", "open", "parse", "runs"]

# Imported on first use, so that `memlog --help` does not wait for polars.
_LAZY = {"Run": "memlog.run", "open": "memlog.library", "parse": "memlog.library", "runs": "memlog.library"}


def __getattr__(name: str) -> object:
    if name not in _LAZY:
        raise AttributeError(f"module 'memlog' has no attribute {name!r}")
    return getattr(import_module(_LAZY[name]), name)


def __dir__() -> list[str]:
    return __all__
