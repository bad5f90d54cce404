"""Turns a log's bytes into UTF-8, whatever encoding it was saved in, and refuses what is not text."""

import codecs
import weakref
from collections.abc import Iterator
from itertools import chain

from memlog.errors import MemlogError, NotALogError
from memlog.reading.documents import extractor_for
from memlog.reading.growing import GrowingSource
from memlog.reading.source import Source

_HEAD_BYTES = 4096
# A log is judged by its first piece, as text, and most logs need no more memory than that.
_FIRST_PIECE_BYTES = 1 << 20
MAX_DOCUMENT_BYTES = 256 << 20
# The UTF-32 marks come first because one of them starts with a UTF-16 mark.
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def _wide_encoding(head: bytes) -> str | None:
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if head.startswith(mark):
            return encoding
    # Without a mark, UTF-16 shows as a zero in every other byte.
    for encoding, high, low in ("utf-16-le", head[1::2], head[::2]), ("utf-16-be", head[::2], head[1::2]):
        if high.count(0) > 0.9 * len(high) and low.count(0) < 0.1 * len(low):
            return encoding
    return None


def looks_binary(head: bytes) -> bool:
    text = head.decode("utf-8", "replace")
    unprintable = sum(char == "\ufffd" or (char < " " and char not in "\t\n\r\b\x1b") for char in text)
    return unprintable > len(text) / 10


class Text:
    """A source's text, in pieces of about `piece_bytes` that need not end at a line's end."""

    def __init__(self, source: Source | GrowingSource, piece_bytes: int) -> None:
        self._source, self._piece_bytes = source, piece_bytes
        head = memoryview(bytearray(_HEAD_BYTES))
        self._head = bytes(head[: source.fill(head)])
        if not self._head and source.damage:
            raise MemlogError(f"{source.label} is a damaged archive ({source.damage}). Copy it again.")
        if not self._head:
            raise NotALogError(
                f"{source.label} is empty. TensorFlow logs to standard error: redirect it with `2> err.txt`."
            )
        self._encoding = _wide_encoding(self._head)
        self.looks_binary = not self._encoding and looks_binary(self._head)
        # A log that was rotated under its writer starts with NULs, and is text all the same.
        self.is_surely_binary = self.looks_binary and looks_binary(self._head.lstrip(b"\0"))

    def __iter__(self) -> Iterator[bytes | memoryview]:
        """The pieces, as UTF-8. Once one is dropped, its memory is used again, so keep no slice of it."""
        pieces = self._pieces(self._head.removeprefix(codecs.BOM_UTF8))
        if self._encoding:
            decoder = codecs.getincrementaldecoder(self._encoding)("replace")
            pieces = (decoder.decode(bytes(piece)).encode() for piece in pieces)
        if self._ends_lines_with_returns():
            pieces = (bytes(piece).replace(b"\r\n", b"\n").replace(b"\r", b"\n") for piece in pieces)
        first = next(pieces, b"")
        if not (extract := extractor_for(bytes(first[:_HEAD_BYTES]))):
            return chain([first], pieces)
        whole = bytearray()
        for piece in chain([first], pieces):
            whole += piece
            if len(whole) > MAX_DOCUMENT_BYTES:
                raise NotALogError(
                    f"{self._source.label} is a notebook, a page or an export, which is read whole, and is "
                    "over "
                    f"{MAX_DOCUMENT_BYTES >> 20} MiB. Give memlog the job's output as text."
                )
        content = whole.decode(errors="replace")
        try:
            log = memoryview(extract(content).encode(errors="replace"))
        except ValueError as error:
            raise NotALogError(
                f"{self._source.label} is {error}. Give memlog the job's output as text."
            ) from None
        return (log[start : start + self._piece_bytes] for start in range(0, len(log), self._piece_bytes))

    def _ends_lines_with_returns(self) -> bool:
        return b"\r" in self._head and b"\n" not in self._head

    def _pieces(self, held: bytes) -> Iterator[bytes | memoryview]:
        size = min(_FIRST_PIECE_BYTES, self._piece_bytes)
        while len(held) >= size:
            yield held[:size]
            held = held[size:]
        spare: list[bytearray] = []  # fresh memory costs more than reading into it
        while True:
            buffer = spare.pop() if spare else bytearray(size)
            buffer[: len(held)] = held
            filled = len(held) + self._source.fill(memoryview(buffer)[len(held) :])
            # Most pieces end with a line, which spares the next stage a join.
            end = (buffer.rfind(b"\n", 0, filled) + 1 if filled == size else 0) or filled
            piece, held = memoryview(buffer)[:end], bytes(buffer[end:filled])
            if size == self._piece_bytes:
                weakref.finalize(piece, spare.append, buffer)
            if filled:
                yield piece
            if self._source.has_ended:
                return
            size = self._piece_bytes
