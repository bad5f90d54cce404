"""Opens what a log is packed in: compression, tar and zip, in several layers."""

import io
import shutil
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import PurePosixPath
from typing import IO, Any, Literal, cast

from memlog.errors import NotALogError
from memlog.text import listed

HEAD_BYTES = 512
_MOST_LAYERS = 4
_COMPRESSION_MAGIC: dict[bytes, Literal["gz", "xz", "bz2", "zst"]] = {
    b"\x1f\x8b": "gz",
    b"\xfd7zXZ\x00": "xz",
    b"BZh": "bz2",
    b"\x28\xb5\x2f\xfd": "zst",
    b"\x50\x2a\x4d\x18": "zst",  # pzstd starts with a skippable frame
}


class _Pieces(io.RawIOBase):
    """A stream of what an iterator yields."""

    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces, self._held = pieces, b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:  # noqa: ANN401
        self._held = self._held or next(self._pieces, b"")
        count = min(len(buffer), len(self._held))
        buffer[:count], self._held = self._held[:count], self._held[count:]
        return count


def _pieces_of(file: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: file.read(1 << 16), b"")


def _is_the_users(name: str) -> bool:
    """False for what macOS adds to an archive."""
    return not any(part.startswith(("._", "__MACOSX", ".DS_Store")) for part in PurePosixPath(name).parts)


def _several(label: str, names: list[str]) -> NotALogError:
    return NotALogError(
        f"{label} is an archive of several files ({listed(names)}). Unpack it, and give memlog one of them, "
        "or the folder."
    )


def _in_tar(stream: IO[bytes], label: str) -> Iterator[bytes]:
    import tarfile

    names: list[str] = []
    with tarfile.open(fileobj=stream, mode="r|") as archive:
        for member in archive:
            if member.isfile() and member.size and _is_the_users(member.name):
                if len(names := [*names, member.name]) > 1:
                    raise _several(label, names)
                yield from _pieces_of(cast(IO[bytes], archive.extractfile(member)))


def _in_zip(stream: IO[bytes], label: str, seekable: IO[bytes] | None) -> Iterator[bytes]:
    import tempfile
    import zipfile

    with ExitStack() as stack:
        if seekable is None:  # its index is at its end
            shutil.copyfileobj(stream, seekable := stack.enter_context(tempfile.TemporaryFile()))
        archive = stack.enter_context(zipfile.ZipFile(seekable))
        names = [one.filename for one in archive.infolist() if one.file_size and _is_the_users(one.filename)]
        if len(names) > 1:
            raise _several(label, names)
        for name in names:
            yield from _pieces_of(stack.enter_context(archive.open(name)))


def is_packed(head: bytes) -> bool:
    return head.startswith((*_COMPRESSION_MAGIC, b"PK\x03\x04")) or head[257:263] in (b"ustar\0", b"ustar ")


def unpacked(
    stream: io.BufferedIOBase, head: bytes, label: str, seekable: IO[bytes] | None
) -> io.BufferedIOBase:
    """The one file in a packed stream that starts with `head`. Damage shows only as it is read."""
    return io.BufferedReader(_Pieces(_layers(cast(IO[bytes], stream), head, label, seekable, _MOST_LAYERS)))


def _layers(
    stream: IO[bytes], head: bytes, label: str, seekable: IO[bytes] | None, left: int
) -> Iterator[bytes]:
    if not left:
        raise NotALogError(f"{label} is packed more than {_MOST_LAYERS} times over. Unpack it first.")
    pieces = _one_layer(stream, head, label, seekable)
    inner = next(pieces, b"")
    whole = chain([inner], pieces)
    if is_packed(inner):
        whole = chain(_layers(io.BufferedReader(_Pieces(whole)), inner, label, None, left - 1))
    yield from whole


def _one_layer(stream: IO[bytes], head: bytes, label: str, seekable: IO[bytes] | None) -> Iterator[bytes]:
    if compression := next(
        (name for magic, name in _COMPRESSION_MAGIC.items() if head.startswith(magic)), None
    ):
        from xopen import xopen

        with xopen(cast(Any, stream), "rb", threads=0, format=compression) as opened:
            # Through xopen's buffer, a read would wait for more of a growing log than has been written.
            unbuffered = cast(io.BufferedIOBase, getattr(opened, "raw", opened))
            # A decompressor that meets damage drops all that it has made in that call, so calls grow slowly.
            piece, made = unbuffered.read(HEAD_BYTES), 0
            while piece:
                yield piece
                made += len(piece)
                piece = unbuffered.read1(min(max(made // 100, 1 << 16), 1 << 19))
    elif head.startswith(b"PK"):
        yield from _in_zip(stream, label, seekable)
    else:
        yield from _in_tar(stream, label)
