"""The other engines, each in the fastest set-up found for it: one key space, with the tenant as a prefix."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

import lmdb

from keyrange.tools.bench.contender import Call, Contender
from keyrange.tools.bench.datasets import Pair, fresh

PREFIX_SIZE = 2
CACHE = 1 << 30
WRITE_BUFFER = 64 << 20
LOAD_BATCH = 10_000


def prefixed(tenant: int, key: bytes) -> bytes:
    return tenant.to_bytes(PREFIX_SIZE) + key


def within(rows: list[Pair], key: bytes) -> list[Pair]:
    """Cuts off another tenant's rows. Usually that takes one look at the last."""
    prefix = key[:PREFIX_SIZE]
    return rows if not rows or rows[-1][0].startswith(prefix) else [row for row in rows if row[0].startswith(prefix)]


class Peer(Contender):
    module: str
    read: Any
    write: Any

    def plain_key(self, key: bytes) -> bytes:
        return key[PREFIX_SIZE:]

    def load(self, tenants: Sequence[Sequence[Pair]], *, in_order: bool) -> Call:
        pairs = [(prefixed(number, key), fresh(value)) for number, rows in enumerate(tenants) for key, value in rows]
        return self.load_all, (pairs, in_order)

    def get(self, tenant: int, key: bytes) -> Call:
        return self.read, (prefixed(tenant, key),)

    def get_many(self, tenant: int, keys: list[bytes]) -> Call:
        return self.read_many, ([prefixed(tenant, key) for key in keys],)

    def scan(self, tenant: int, key: bytes, count: int, reverse: bool) -> Call:
        return self.scan_down if reverse else self.scan_up, (prefixed(tenant, key), count)

    def put(self, tenant: int, key: bytes, value: bytes) -> Call:
        return self.write, (prefixed(tenant, key), fresh(value))

    def put_many(self, tenant: int, pairs: list[Pair]) -> Call:
        return self.write_many, ([(prefixed(tenant, key), fresh(value)) for key, value in pairs],)

    def read_many(self, keys: list[bytes]) -> Any:
        return list(map(self.read, keys))

    @abstractmethod
    def load_all(self, pairs: list[Pair], in_order: bool) -> None: ...
    @abstractmethod
    def scan_up(self, key: bytes, count: int) -> list[Pair]: ...
    @abstractmethod
    def scan_down(self, key: bytes, count: int) -> list[Pair]: ...
    @abstractmethod
    def write_many(self, pairs: list[Pair]) -> None: ...


class Lmdb(Peer):
    """Reads share one held transaction, which is renewed only after a write. Unsynced, it writes through its map."""

    name, module = "LMDB", "lmdb"

    def open(self, *, sync: bool) -> None:
        self._env = lmdb.open(str(self.folder), map_size=64 << 30, sync=sync, writemap=not sync, meminit=False)
        self._reader: Any = None
        self._cursor: Any = None
        self.write = self._write_one
        self._hold()

    def _hold(self) -> None:
        self._reader = self._env.begin()
        self._cursor = self._reader.cursor()
        self.read = self._reader.get

    def _let_go(self) -> None:
        if self._reader is not None:
            self._reader.abort()
            self._reader = None
            self.read = self._read_after_write

    def _read_after_write(self, key: bytes) -> Any:
        if self._reader is None:
            self._reader = self._env.begin()
            self._cursor = None
        return self._reader.get(key)

    def _write_one(self, key: bytes, value: bytes) -> None:
        if self._reader is not None:
            self._let_go()
        with self._env.begin(write=True) as transaction:
            transaction.put(key, value)

    def expect_writes(self) -> None:
        self._let_go()

    def close(self) -> None:
        self._env.close()

    def compact(self) -> None:
        """Nothing to do after a load in key order, which fills its pages."""

    def disk_bytes(self) -> int:
        return int((self._env.info()["last_pgno"] + 1) * self._env.stat()["psize"])

    def load_all(self, pairs: list[Pair], in_order: bool) -> None:
        self.write_many(pairs, in_order)
        self._env.sync(True)

    def write_many(self, pairs: list[Pair], append: bool = False) -> None:
        self._let_go()
        with self._env.begin(write=True) as transaction:
            transaction.cursor().putmulti(pairs, append=append)

    def scan_up(self, key: bytes, count: int) -> list[Pair]:
        if self._reader is None or self._cursor is None:
            self._hold()
        return within(list(islice(self._cursor.iternext(), count)), key) if self._cursor.set_range(key) else []

    def scan_down(self, key: bytes, count: int) -> list[Pair]:
        self._cursor.set_range(key)
        return within(list(islice(self._cursor.iterprev(), count)), key) if self._cursor.prev() else []

    def everything(self) -> Iterable[Iterable[Pair]]:
        self._let_go()
        self._hold()
        return [self._reader.cursor()]


class LevelDb(Peer):
    name, module = "LevelDB", "plyvel"

    def open(self, *, sync: bool) -> None:
        import plyvel

        self._sync = sync
        self._db = plyvel.DB(
            str(self.folder),
            create_if_missing=True,
            compression=None,
            bloom_filter_bits=10,
            lru_cache_size=CACHE,
            write_buffer_size=WRITE_BUFFER,
            max_file_size=WRITE_BUFFER,
        )
        self.read = self._db.get
        self.write = (lambda key, value: self._db.put(key, value, sync=True)) if sync else self._db.put

    def close(self) -> None:
        self._db.close()

    def compact(self) -> None:
        self._db.compact_range(start=b"", stop=b"\xff\xff\xff")

    def load_all(self, pairs: list[Pair], in_order: bool) -> None:
        for start in range(0, len(pairs), LOAD_BATCH):
            self.write_many(pairs[start : start + LOAD_BATCH], start + LOAD_BATCH >= len(pairs))

    def write_many(self, pairs: list[Pair], sync: bool = False) -> None:
        with self._db.write_batch(sync=sync or self._sync) as batch:
            put = batch.put
            for key, value in pairs:
                put(key, value)

    def scan_up(self, key: bytes, count: int) -> list[Pair]:
        return within(list(islice(self._db.iterator(start=key), count)), key)

    def scan_down(self, key: bytes, count: int) -> list[Pair]:
        return within(list(islice(self._db.iterator(stop=key, reverse=True), count)), key)

    def everything(self) -> Iterable[Iterable[Pair]]:
        return [self._db.iterator()]


class RocksDb(Peer):
    name, module = "RocksDB", "rocksdict"

    def open(self, *, sync: bool) -> None:
        import rocksdict

        self._rocksdict: Any = rocksdict
        blocks = rocksdict.BlockBasedOptions()
        blocks.set_bloom_filter(10, False)
        blocks.set_block_cache(rocksdict.Cache(CACHE))
        self._options = rocksdict.Options(raw_mode=True)
        self._options.set_block_based_table_factory(blocks)
        self._options.set_compression_type(rocksdict.DBCompressionType.none())
        self._options.set_write_buffer_size(WRITE_BUFFER)
        self._db: Any = rocksdict.Rdict(str(self.folder), self._options)
        writing = self._rocksdict.WriteOptions()
        writing.sync = sync
        self._db.set_write_options(writing)
        self.read, self.write = self._db.get, self._db.put

    def close(self) -> None:
        self._db.close()

    def compact(self) -> None:
        self._db.compact_range(None, None)

    def read_many(self, keys: list[bytes]) -> Any:
        return self._db.get(keys)

    def load_all(self, pairs: list[Pair], in_order: bool) -> None:
        if in_order:
            path, writer = str(self.folder / "load.tmp"), self._rocksdict.SstFileWriter(self._options)
            writer.open(path)
            for key, value in pairs:
                writer[key] = value
            writer.finish()
            moving = self._rocksdict.IngestExternalFileOptions()
            moving.set_move_files(True)
            self._db.ingest_external_file([path], moving)
            return
        unlogged = self._rocksdict.WriteOptions()
        unlogged.disable_wal = True
        for start in range(0, len(pairs), LOAD_BATCH):
            self.write_many(pairs[start : start + LOAD_BATCH], unlogged)
        self._db.flush()

    def write_many(self, pairs: list[Pair], options: Any = None) -> None:
        batch = self._rocksdict.WriteBatch(raw_mode=True)
        put = batch.put
        for key, value in pairs:
            put(key, value)
        self._db.write(batch, options)

    def scan_up(self, key: bytes, count: int) -> list[Pair]:
        return within(list(islice(self._db.items(from_key=key), count)), key)

    def scan_down(self, key: bytes, count: int) -> list[Pair]:
        # It starts at the key itself, which is one of the rows.
        return within(list(islice(self._db.items(backwards=True, from_key=key), 1, count + 1)), key)

    def everything(self) -> Iterable[Iterable[Pair]]:
        return [self._db.items()]


def open_sqlite(path: str, *, sync: bool, statements: int = 100) -> Any:
    import apsw

    connection = apsw.Connection(path, statementcachesize=statements)
    settings = {"journal_mode": "wal", "synchronous": "full" if sync else "off", "mmap_size": 1 << 36}
    for name, value in (settings | {"cache_size": -CACHE // 1024}).items():
        connection.pragma(name, value)
    return connection


class Sqlite(Peer):
    name, module = "SQLite", "apsw"
    INSERT = "insert or replace into rows values (?, ?)"

    def open(self, *, sync: bool) -> None:
        self._db = open_sqlite(str(self.folder / "rows.db"), sync=sync)
        self._db.execute("create table if not exists rows (key blob primary key, value blob) without rowid")
        self._execute = execute = self._db.cursor().execute
        self.read = lambda key: execute("select value from rows where key = ?", (key,)).get
        self.write = lambda *row: execute(self.INSERT, row)

    def close(self) -> None:
        self._db.close()

    def compact(self) -> None:
        self._db.execute("vacuum; pragma wal_checkpoint(truncate)").fetchall()

    def read_many(self, keys: list[bytes]) -> Any:
        return [value for (value,) in self._db.executemany("select value from rows where key = ?", zip(keys))]

    def load_all(self, pairs: list[Pair], in_order: bool) -> None:
        self._db.pragma("journal_mode", "off")
        self._db.pragma("synchronous", "full")
        self.write_many(pairs)

    def write_many(self, pairs: list[Pair]) -> None:
        with self._db:
            self._db.executemany(self.INSERT, pairs)

    def scan_up(self, key: bytes, count: int) -> list[Pair]:
        return within(self._execute(f"select * from rows where key >= ? limit {count}", (key,)).fetchall(), key)

    def scan_down(self, key: bytes, count: int) -> list[Pair]:
        query = f"select * from rows where key < ? order by key desc limit {count}"
        return within(self._execute(query, (key,)).fetchall(), key)

    def everything(self) -> Iterable[Iterable[Pair]]:
        return [self._db.execute("select * from rows")]


PEERS: tuple[type[Peer], ...] = (Lmdb, RocksDb, LevelDb, Sqlite)
