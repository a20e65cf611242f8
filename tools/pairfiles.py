"""Where `engine load` gets its pairs from: lines of text, or an LMDB database."""

from __future__ import annotations

import io
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import lmdb

from keyrange import InvalidInputError
from keyrange.limits import MAX_KEY, MAX_VALUE
from keyrange.tools.notation import Notation, Row

Report = Callable[[int, int | None], None]
REPORT_EVERY = 16384
# The size of the value under which LMDB's main database lists a named database.
DATABASE_RECORD_SIZE = 48
# The longest key and value, every byte escaped, and an expiry.
MAX_LINE = 4 * (MAX_KEY + MAX_VALUE) + 64


class Lines:
    """`key<TAB>value` lines. `place` is the line being read, for the message when it is refused."""

    def __init__(self, text: io.TextIOWrapper[BinaryIO], size: int | None, separator: str, skip: int) -> None:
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
                if self._number % REPORT_EVERY == 0 and self._size:
                    report(self._text.buffer.tell(), self._size)
                if self._number > self._skip and line.replace(self._separator, "").strip():
                    yield self._parse(line.removesuffix("\n"), notation)
                    self.rows += 1
        except UnicodeError as error:
            self._number += 1
            raise InvalidInputError(f"from here on, {not_in_encoding(self._text, error)}") from None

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


def not_in_encoding(text: io.TextIOWrapper[BinaryIO], error: UnicodeError) -> InvalidInputError:
    encoding, reason = text.encoding.removesuffix("-sig"), getattr(error, "reason", error)
    return InvalidInputError(f"the file is not {encoding} ({reason}); name its encoding with --encoding")


@contextmanager
def open_text(
    path: Path, encoding: str, newline: str | None = None
) -> Iterator[tuple[io.TextIOWrapper[BinaryIO], int | None]]:
    """A file, or stdin for `-`; and its size, if it has one."""
    from_stdin = str(path) == "-"
    with open(sys.stdin.fileno() if from_stdin else path, "rb", closefd=not from_stdin) as raw:
        try:
            text = io.TextIOWrapper(raw, encoding=encoding, newline=newline)
        except LookupError:
            raise InvalidInputError(f"there is no text encoding called {encoding!r}") from None
        with text:
            yield text, None if from_stdin or not raw.seekable() else path.stat().st_size


@contextmanager
def open_lines(path: Path, encoding: str, separator: str, skip: int) -> Iterator[Lines]:
    if not separator:
        raise InvalidInputError("the separator cannot be empty")
    with open_text(path, encoding) as (text, size):
        yield Lines(text, size, separator, skip)


class LmdbRows:
    def __init__(self, transaction: lmdb.Transaction, count: int) -> None:
        self._transaction, self._count = transaction, count
        self.rows = 0

    @property
    def place(self) -> str:
        return f"entry {self.rows + 1}"

    def read(self, notation: Notation, report: Report) -> Iterator[Row]:
        previous = None
        for key, value in self._transaction.cursor():
            if key == previous:
                raise InvalidInputError(f"the key {key[:40]!r} has several values, and a table keeps only one")
            if self.rows % REPORT_EVERY == 0:
                report(self.rows, self._count)
            yield key, value, None
            previous = key
            self.rows += 1


def _named_database(env: lmdb.Environment) -> bytes | None:
    """The name of any one named database, or None. LMDB keeps those names as keys of the main database."""
    with env.begin(buffers=True) as transaction:
        for key, value in transaction.cursor():
            if len(value) == DATABASE_RECORD_SIZE and 0 not in key:
                with suppress(lmdb.Error):
                    env.open_db(bytes(key), txn=transaction, create=False)
                    return bytes(key)
    return None


@contextmanager
def open_lmdb(path: Path, database: str | None) -> Iterator[LmdbRows]:
    try:
        with lmdb.Environment(str(path), subdir=path.is_dir(), readonly=True, create=False, max_dbs=2) as env:
            if database is None and (named := _named_database(env)):
                raise InvalidInputError(f"{path} has named databases, such as {named!r}; choose one with --db")
            chosen = None if database is None else env.open_db(database.encode(), create=False)
            with env.begin(db=chosen) as transaction:
                yield LmdbRows(transaction, transaction.stat()["entries"])
    except lmdb.NotFoundError:
        raise InvalidInputError(f"{path} has no database called {database!r}") from None
    except lmdb.Error as error:
        raise InvalidInputError(f"LMDB cannot read it: {error}") from None
