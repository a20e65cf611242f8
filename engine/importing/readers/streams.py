"""A file's bytes, from a path or from any object with `read`: expanded if they are gzip, and within their limit."""

import codecs
import gzip
import io
import os
import shutil
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, Protocol

from keyrange import InvalidInputError

# A compressed file may expand to the first number of bytes, plus the second times its own size. Real text shrinks to
# a twentieth at best, and a file that is made to fill disks to a thousandth.
FREE_EXPANSION, MOST_EXPANSION = 64 << 20, 100
MAX_LINE = 128 << 20
CHUNK = 1 << 20
GZIP_START, ZIP_START, PARQUET_START = b"\x1f\x8b", b"PK\3\4", b"PAR1\x15"
UNREAD_STARTS = {
    b"\xfd7zXZ\0": "the file is compressed with xz; unpack it first, or use gzip",
    b"\x28\xb5\x2f\xfd": "the file is compressed with zstd; unpack it first, or use gzip",
    b"BZh91AY&": "the file is compressed with bzip2; unpack it first, or use gzip",
    b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1": "this is an old xls workbook, or one with a password; save it as plain xlsx",
}
START_SIZE = 8

# The decoder puts this, which no valid text has, in the place of bytes that it cannot read. An exception would come a
# whole buffer early, and so not tell the line.
UNDECODED, MARKING = "\udfff", "keyrange.undecoded"
codecs.register_error(MARKING, lambda error: (UNDECODED, getattr(error, "end", 0)))


class Readable(Protocol):
    def read(self, size: int, /) -> Any:
        """Gives bytes or text."""


class SizeLimit:
    """The user's `max_bytes`, or else the limit on how far a compressed file expands."""

    def __init__(self, max_bytes: int | None) -> None:
        self._max_bytes = max_bytes

    def check(self, size: int, stored: int, free: int = FREE_EXPANSION, factor: int = MOST_EXPANSION) -> None:
        """`size` bytes have come of `stored` ones."""
        if self._max_bytes is not None and size > self._max_bytes:
            raise InvalidInputError(f"the file holds more than the {self._max_bytes:,} bytes of --max-bytes")
        if self._max_bytes is None and size > free + factor * stored:
            raise InvalidInputError(
                f"the file expands to more than {free >> 20:,} MiB plus {factor:,} times its size, which is the limit; "
                "if it is sound, --max-bytes sets another"
            )


class _Pulled(io.RawIOBase):
    """Anything with `read` as a raw stream whose start is known. It is never closed or moved back."""

    def __init__(self, file: Readable, check: Callable[[int], None]) -> None:
        self._file, self._check = file, check
        self.is_text, self._pulled = False, 0
        self.start = b""
        while len(self.start) < START_SIZE and (more := self._pull(START_SIZE)):
            self.start += more
        self._waiting = memoryview(self.start)

    def _pull(self, size: int) -> bytes:
        chunk: bytes | str = self._file.read(size)
        if isinstance(chunk, str):
            self.is_text, chunk = True, chunk.encode(errors="surrogatepass")
        self._pulled += len(chunk)
        self._check(self._pulled)
        return chunk

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        waiting = self._waiting or memoryview(self._pull(len(buffer)))
        size = min(len(buffer), len(waiting))
        buffer[:size], self._waiting = waiting[:size], waiting[size:]
        return size


class Content:
    """`stream` has the expanded bytes, and `start` the first of them. What it opens is closed by `opened`."""

    stream: IO[bytes]

    def __init__(self, file: Path | Readable, limit: SizeLimit, opened: ExitStack) -> None:
        self.limit, self._opened = limit, opened
        # The file as it is stored, if that is on a disk, and so has a size.
        self._stored: IO[bytes] | None = None
        self.is_text = False
        if isinstance(file, Path) and file.is_file():
            self.stream = self._stored = opened.enter_context(file.open("rb"))
            self.start = os.pread(self.stream.fileno(), START_SIZE, 0)
            limit.check(self.stored_size, self.stored_size)
        else:
            piped = opened.enter_context(file.open("rb")) if isinstance(file, Path) else file
            self._pull_from(piped, lambda size: limit.check(size, size))
        if self.start.startswith(GZIP_START):
            self._expand()
        for start, problem in UNREAD_STARTS.items():
            if self.start.startswith(start):
                raise InvalidInputError(problem)

    @property
    def stored_size(self) -> int:
        return 0 if self._stored is None else os.fstat(self._stored.fileno()).st_size

    @property
    def stored_position(self) -> int:
        return 0 if self._stored is None else self._stored.tell()

    def _pull_from(self, file: Readable, check: Callable[[int], None]) -> None:
        pulled = _Pulled(file, check)
        self.stream = io.BufferedReader(pulled, CHUNK)
        self.start, self.is_text = pulled.start, pulled.is_text

    def on_disk(self) -> IO[bytes]:
        """For a reader that goes back and forth. A pipe, an object or a gzip file is first copied."""
        if not self.stream.seekable():
            copy = self._opened.enter_context(TemporaryFile())  # noqa: SIM115
            shutil.copyfileobj(self.stream, copy, CHUNK)
            copy.seek(0)
            self.stream, self._stored = copy, self._stored or copy
        return self.stream

    def text(self, encoding: str) -> io.TextIOWrapper:
        return self._opened.enter_context(decoded(self.stream, "utf-8-sig" if self.is_text else encoding))

    def _expand(self) -> None:
        """It is expanded once for nothing, which is far quicker than finding out row by row that it is too large."""
        packed, size = self.on_disk(), 0
        try:
            with gzip.GzipFile(fileobj=packed, mode="rb") as trial:
                while chunk := trial.read(CHUNK):
                    self.limit.check(size := size + len(chunk), packed.tell())
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise InvalidInputError(f"the gzip file is damaged or cut off ({error})") from None
        packed.seek(0)
        self._pull_from(self._opened.enter_context(gzip.GzipFile(fileobj=packed, mode="rb")), lambda size: None)


def decoded(stream: IO[bytes], encoding: str, newline: str | None = "") -> "io.TextIOWrapper[Any]":
    """The text, in which UNDECODED stands for what is not of the encoding."""
    try:
        return io.TextIOWrapper(stream, encoding, MARKING, newline)
    except LookupError:
        raise InvalidInputError(f"there is no text encoding called {encoding!r}") from None


def not_in_encoding(encoding: str, place: str = "") -> InvalidInputError:
    return InvalidInputError(
        f"{place}the file is not {encoding.removesuffix('-sig')}; name its encoding with --encoding"
    )


def lines_of(text: io.TextIOWrapper) -> Iterator[str]:
    number = 1
    # A byte order mark is no part of the text, even if the encoding that was named leaves it in.
    line = text.readline(MAX_LINE).removeprefix("\ufeff")
    while line:
        if len(line) >= MAX_LINE - 1:
            raise InvalidInputError(f"line {number}: a line is limited to {MAX_LINE >> 20} MiB")
        if UNDECODED in line:
            raise not_in_encoding(text.encoding, f"line {number}: ")
        yield line
        line, number = text.readline(MAX_LINE), number + 1


def zero_byte(number: int) -> InvalidInputError:
    return InvalidInputError(
        f"line {number} holds a zero byte (NUL), which text does not; remove it, or give --encoding if the file is "
        "UTF-16 or the like"
    )
