"""The parsers that are available, by name."""

from collections.abc import Sequence

from memlog.errors import MemlogError
from memlog.parsers import bfc, dispatch, log_memory
from memlog.parsers.declaration import Parser

_BUILT_IN = (bfc.PARSER, log_memory.PARSER, dispatch.PARSER)


def select_parsers(names: Sequence[str] = ()) -> list[Parser]:
    """The parsers called `names`, or all of them."""
    available = {parser.name: parser for parser in _BUILT_IN}
    for name in names:
        if name not in available:
            raise MemlogError(f"There is no parser called {name!r}. Choose from: {', '.join(available)}.")
    return [parser for name, parser in available.items() if not names or name in names]
