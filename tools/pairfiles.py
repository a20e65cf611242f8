"""The lines of text from which `engine load` gets its pairs."""

import io
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from keyrange import InvalidInputError
from keyrange.importing.readers.source import REPORT_EVERY
from keyrange.importing.readers.streams import UNDECODED, decoded, not_in_encoding
from keyrange.limits import MAX_KEY, MAX_VALUE
from keyrange.tools.notation import Notation, Row

Report = Callable[[int, int | None], None]
# The longest key and value, every byte escaped, and an expiry.
MAX_LINE = 4 * (MAX_KEY + MAX_VALUE) + 64


class Lines:
    """`key<TAB>value` lines. `place` is the line being read, for the message when it is refused."""

    def __init__(self, text: "io.TextIOWrapper[BinaryIO]", size: int | None, separator: str, skip: int) -> None:
        self._text, self._size, self._separator, self._skip = text, size, separator, skip
        self._number = 0
        self.rows = 0

    @property
    def place(self) -> str:
        return f"line {self._number}"

    def read(self, notation: Notation, report: Report) -> Iterator[Row]:
        try:
            while line := self._text.readline(MAX_LINE):
                self._number += 1
                if UNDECODED in line:
                    raise not_in_encoding(self._text.encoding)
                if self._number % REPORT_EVERY == 0 and self._size:
                    report(self._text.buffer.tell(), self._size)
                if self._number > self._skip and line.replace(self._separator, "").strip():
                    yield self._parse(line.removesuffix("\n"), notation)
                    self.rows += 1
        except UnicodeError:
            # UTF-16 without its mark is refused as a whole.
            self._number += 1
            raise not_in_encoding(self._text.encoding) from None

    def _parse(self, line: str, notation: Notation) -> Row:
        key, found, value = line.partition(self._separator)
        if not found:
            name = "tab" if self._separator == "\t" else repr(self._separator)
            raise InvalidInputError(
                f"there is no {name} between key and value in {line[:40]!r}; "
                "--separator names another, and --skip leaves out lines at the top"
            )
        try:
            return notation.row(key, value, self._separator)
        except InvalidInputError as error:
            if self.rows:
                raise
            raise InvalidInputError(f"{error}; if this line is a header, --skip leaves it out") from None


@contextmanager
def open_lines(path: Path, encoding: str, separator: str, skip: int) -> Iterator[Lines]:
    """A file, or stdin for `-`."""
    if not separator:
        raise InvalidInputError("the separator cannot be empty")
    from_stdin = str(path) == "-"
    with (
        open(sys.stdin.fileno() if from_stdin else path, "rb", closefd=not from_stdin) as raw,
        decoded(raw, encoding, newline=None) as text,
    ):
        yield Lines(text, None if from_stdin or not raw.seekable() else path.stat().st_size, separator, skip)
