"""Single keys from the terminal, for a screen that stays open."""

import os
import select
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def keys() -> Iterator[Callable[[], bytes]]:
    """Gives a function that returns at once with what has been typed, if there is a keyboard."""
    if os.name != "posix" or not (sys.stdin and sys.stdin.isatty()):
        yield bytes
        return
    import termios
    import tty

    own = sys.stdin.fileno()
    before = termios.tcgetattr(own)
    tty.setcbreak(own, termios.TCSANOW)
    try:
        yield lambda: os.read(own, 64) if select.select([own], [], [], 0)[0] else b""
    finally:
        termios.tcsetattr(own, termios.TCSADRAIN, before)
