"""The LMDB databases from which `engine load` gets its pairs, all as they are at one moment."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import lmdb

from keyrange import InvalidInputError
from keyrange.importing.readers.source import REPORT_EVERY
from keyrange.tools.notation import Row
from keyrange.tools.pairfiles import Report

# The size of the value under which LMDB's main database lists a named database.
DATABASE_RECORD_SIZE = 48
MOST_DATABASES = 32_000


class LmdbRows:
    """One database's rows, but for the keys that are `left_out`. `place` is the entry being read."""

    def __init__(self, cursor: lmdb.Cursor, count: int, left_out: frozenset[bytes] = frozenset()) -> None:
        self._cursor, self._left_out = cursor, left_out
        self.count, self.rows = count - len(left_out), 0

    @property
    def place(self) -> str:
        return f"entry {self.rows + 1}"

    def read(self, report: Report) -> Iterator[Row]:
        previous = None
        for key, value in self._cursor:
            if key == previous:
                raise InvalidInputError(f"the key {key[:40]!r} has several values, and a table keeps only one")
            if self.rows % REPORT_EVERY == 0:
                report(self.rows, self.count)
            previous = key
            if key not in self._left_out:
                yield key, value, None
                self.rows += 1


class LmdbFile:
    def __init__(self, path: Path, env: lmdb.Environment, transaction: lmdb.Transaction) -> None:
        self._path, self._env, self._transaction = path, env, transaction

    def _rows(self, name: bytes | None, left_out: frozenset[bytes] = frozenset()) -> LmdbRows:
        database = self._env.open_db(name, txn=self._transaction, create=False)
        return LmdbRows(self._transaction.cursor(database), self._transaction.stat(database)["entries"], left_out)

    def _named(self) -> Iterator[tuple[bytes, LmdbRows]]:
        """LMDB keeps the names as keys of the main database, among any rows of its own."""
        for key, value in self._transaction.cursor():
            if len(value) == DATABASE_RECORD_SIZE and 0 not in key:
                with suppress(lmdb.IncompatibleError, lmdb.NotFoundError):
                    yield bytes(key), self._rows(bytes(key))

    def one(self, name: str | None) -> LmdbRows:
        if name is None and (named := next(self._named(), None)):
            raise InvalidInputError(
                f"{self._path} has named databases, such as {named[0]!r}; "
                "choose one with --db, or leave TABLE out to load each into a table of its name"
            )
        try:
            return self._rows(None if name is None else name.encode())
        except lmdb.NotFoundError:
            raise InvalidInputError(f"{self._path} has no database called {name!r}") from None

    def all(self) -> dict[bytes | None, LmdbRows]:
        """By name. The main database is there, as None, only if it has rows of its own."""
        named = dict(self._named())
        if not named:
            raise InvalidInputError(f"{self._path} has no named databases; give the TABLE to load its rows into")
        main = self._rows(None, frozenset(named))
        return {name: rows for name, rows in (*named.items(), (None, main)) if name is not None or main.count}


@contextmanager
def open_lmdb(path: Path) -> Iterator[LmdbFile]:
    try:
        with (
            lmdb.Environment(
                str(path), subdir=path.is_dir(), readonly=True, create=False, max_dbs=MOST_DATABASES
            ) as env,
            env.begin() as transaction,
        ):
            yield LmdbFile(path, env, transaction)
    except lmdb.Error as error:
        raise InvalidInputError(f"LMDB cannot read it: {error}") from None
