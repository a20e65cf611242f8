"""SQLite, with WAL, mmap and a `WITHOUT ROWID` table. A run of reads shares one transaction."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from keyrange.tools.bench.datasets import Address, Pair
from keyrange.tools.bench.engines import prefixing
from keyrange.tools.bench.engines.contender import Batch, Put, Step
from keyrange.tools.bench.engines.peer import CACHE, Peer
from keyrange.tools.bench.timing import Loop, drain

INSERT = "insert or replace into rows values (?, ?)"
SELECT = "select value from rows where key = ?"
# A limit that is part of the statement is quicker than one that is bound.
SCAN_UP = "select * from rows where key >= ? limit {}"
SCAN_DOWN = "select * from rows where key < ? order by key desc limit {}"


def open_sqlite(path: str, *, sync: bool, statements: int = 100) -> Any:
    import apsw

    connection = apsw.Connection(path, statementcachesize=statements)
    settings = {"journal_mode": "wal", "synchronous": "full" if sync else "off", "mmap_size": 1 << 36}
    for name, value in (settings | {"cache_size": -CACHE // 1024}).items():
        connection.pragma(name, value)
    return connection


class Sqlite(Peer):
    name, module = "SQLite", "apsw"

    def open(self, *, sync: bool) -> None:
        self.db = open_sqlite(str(self.folder / "rows.db"), sync=sync, statements=200)
        self.db.execute("create table if not exists rows (key blob primary key, value blob) without rowid")

    def flush(self) -> None:
        self.db.execute("pragma wal_checkpoint(truncate)").fetchall()

    def compact(self) -> None:
        self.db.execute("vacuum")
        self.flush()

    def _write(self, batches: Iterable[list[Pair]]) -> Loop:
        db = self.db
        for pairs in batches:
            with db:
                db.executemany(INSERT, pairs)
            yield None

    def load(self, pairs: list[Pair], *, in_order: bool) -> None:
        """It stays without a journal until it is reopened."""
        self.db.pragma("journal_mode", "off")
        self.db.pragma("synchronous", "full")
        drain(self._write([pairs]))

    def gets(self, rows: Sequence[Address]) -> Loop:
        execute, bindings = self.db.cursor().execute, list(zip(prefixing.keys_of(rows)))

        def loop() -> Loop:
            with self.db:
                for bound in bindings:
                    yield execute(SELECT, bound).get

        return loop()

    def gets_of_many(self, groups: Sequence[tuple[int, list[bytes]]]) -> Loop:
        execute, prefixed = self.db.cursor().executemany, [list(zip(keys)) for keys in prefixing.groups_of(groups)]

        def loop() -> Loop:
            with self.db:
                for bindings in prefixed:
                    yield execute(SELECT, bindings).get

        return loop()

    def _scans(self, query: str, bindings: list[tuple[bytes]]) -> Loop:
        execute = self.db.cursor().execute
        with self.db:
            for bound in bindings:
                yield execute(query, bound).fetchall()

    def scans_up(self, starts: Sequence[Address], count: int) -> Loop:
        return self._scans(SCAN_UP.format(count), list(zip(prefixing.keys_of(starts))))

    def scans_down(self, starts: Sequence[Address], count: int) -> Loop:
        return self._scans(SCAN_DOWN.format(count), list(zip(prefixing.keys_of(starts))))

    def puts(self, rows: Sequence[Put]) -> Loop:
        execute = self.db.cursor().execute
        return (execute(INSERT, pair) for pair in prefixing.puts_of(rows))

    def batches(self, batches: Sequence[Batch]) -> Loop:
        return self._write(prefixing.batches_of(batches))

    def mix(self, steps: Sequence[Step]) -> Loop:
        execute, prefixed = self.db.cursor().execute, prefixing.steps_of(steps)
        queries = {count: SCAN_UP.format(count) for count in {count for *_, count in steps}}

        def loop() -> Loop:
            for key, value, count in prefixed:
                if value is not None:
                    execute(INSERT, (key, value))
                    yield None
                elif count:
                    yield execute(queries[count], (key,)).fetchall()
                else:
                    yield execute(SELECT, (key,)).get

        return loop()

    def delete(self, rows: Sequence[Address]) -> None:
        with self.db:
            self.db.executemany("delete from rows where key = ?", zip(prefixing.keys_of(rows)))

    def everything(self) -> Iterator[tuple[bytes, Iterable[Pair]]]:
        yield b"", self.db.execute("select * from rows")
