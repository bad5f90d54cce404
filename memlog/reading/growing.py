"""Reads a log while it is written, without waiting for more than has come."""

import threading
import time
from contextlib import suppress
from queue import Empty, Full, Queue

from memlog.reading.source import Source

_READ_BYTES, _READS_AHEAD = 1 << 19, 32


class GrowingSource:
    """Once the log has begun, `fill` returns within `seconds`. Reads block, so a thread does them."""

    def __init__(self, source: Source, seconds: float) -> None:
        self.label, self.has_ended = source.label, False
        self._source, self._seconds, self._held = source, seconds, b""
        self._reads: Queue[bytes | Exception] = Queue(_READS_AHEAD)
        self._is_stopped = self._has_begun = False
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    @property
    def damage(self) -> str | None:
        return self._source.damage

    def _read(self) -> None:
        buffer = memoryview(bytearray(_READ_BYTES))
        try:
            while not self._is_stopped and (count := self._source.read_some(buffer)):
                self._reads.put(bytes(buffer[:count]))
            self._reads.put(b"")
        except Exception as error:
            self._reads.put(error)

    def fill(self, buffer: memoryview) -> int:
        filled, deadline = 0, time.monotonic() + self._seconds
        while filled < len(buffer) and not self.has_ended:
            try:
                read = self._held or self._reads.get(
                    timeout=max(deadline - time.monotonic(), 0) if self._has_begun else None
                )
            except Empty:
                break
            if isinstance(read, Exception):
                raise read
            count = min(len(read), len(buffer) - filled)
            buffer[filled : filled + count], self._held = read[:count], read[count:]
            filled, self.has_ended, self._has_begun = filled + count, not read, True
        return filled

    def stop(self) -> None:
        """Ends it here. The source must have been told that the log does not grow any more."""
        self._is_stopped = True
        while self._reader.is_alive():
            with suppress(Empty):
                self._reads.get(timeout=0.01)
        with suppress(Full):
            self._reads.put_nowait(b"")  # for a `fill` that waits
