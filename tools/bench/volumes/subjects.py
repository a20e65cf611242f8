"""keyrange and RocksDB as this suite drives them: streams of rows, tenants that are dropped, and deferred work."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import Any, Self

import keyrange
from keyrange import Extent
from keyrange.tools.bench.datasets import Pair
from keyrange.tools.bench.engines.peer import CACHE
from keyrange.tools.bench.plan import Plan
from keyrange.tools.bench.timing import is_keyrange_busy
from keyrange.tools.bench.volumes.meters import wait_until_nothing_is_written

# keyrange's default volume is as large as RocksDB's default file and write buffer. Its log is half that.
FILE_SIZE = 64 << 20
# keyrange looks for dead bytes every 1.5 s, so after this long without a write it has nothing more in mind.
QUIET_SECONDS = 5


def file_size(plan: Plan) -> int:
    """Files shrink with the data, so that a small run has as many of them as a full one.

    Below a megabyte the run would consist of little but syncs.
    """
    return plan.scaled(FILE_SIZE, least=1 << 20)


def quiet_seconds(plan: Plan) -> float:
    """Only runs of under a twentieth of the full size wait less, and so may miss what is done when idle."""
    return min(QUIET_SECONDS, plan.scaled(20_000 * QUIET_SECONDS) / 1000)


class Subject(ABC):
    """Open inside a `with` block; outside of one it can be sent to another process. Writes are not synced."""

    name: str

    def __init__(self, folder: Path, file_size: int) -> None:
        self.folder, self.file_size = folder, file_size

    def settle(self, quiet: float) -> None:
        """Flushes, and waits for all the work that the engine then does by itself."""
        self.flush()
        while True:
            while self.is_busy():
                time.sleep(0.01)
            wait_until_nothing_is_written(quiet)
            if not self.is_busy():
                return

    @abstractmethod
    def __enter__(self) -> Self: ...
    @abstractmethod
    def __exit__(self, *exception: object) -> None: ...
    @abstractmethod
    def load(self, tenants: Mapping[str, Iterator[Pair]]) -> None:
        """Each tenant's rows come in key order."""

    @abstractmethod
    def put_many(self, tenant: str, pairs: list[Pair]) -> None: ...
    @abstractmethod
    def getter(self, tenant: str) -> Callable[[bytes], Any]: ...
    @abstractmethod
    def scan(self, tenant: str) -> Iterable[Pair]: ...
    @abstractmethod
    def extents(self, tenant: str) -> set[Extent]:
        """Where the rows are that were loaded into the tenant."""

    @abstractmethod
    def drop(self, tenant: str) -> None: ...
    @abstractmethod
    def erase(self, tenant: str) -> None:
        """Drops the tenant, and leaves its rows in no file."""

    @abstractmethod
    def reclaim(self, tenant: str) -> None: ...
    @abstractmethod
    def flush(self) -> None: ...
    @abstractmethod
    def is_busy(self) -> bool: ...


class Keyrange(Subject):
    name = "keyrange"

    def __enter__(self) -> Self:
        self._store = keyrange.open(self.folder, sync=False, log_size=self.file_size // 2, volume_size=self.file_size)
        self._tables: dict[str, keyrange.Table] = {}
        return self

    def __exit__(self, *exception: object) -> None:
        self._store.close()
        del self._store, self._tables

    def _table(self, tenant: str) -> keyrange.Table:
        if tenant not in self._tables:
            self._tables[tenant] = self._store.tenant(tenant).table("rows")
        return self._tables[tenant]

    def load(self, tenants: Mapping[str, Iterator[Pair]]) -> None:
        self._store.load([(self._table(tenant), pairs) for tenant, pairs in tenants.items()])

    def put_many(self, tenant: str, pairs: list[Pair]) -> None:
        self._table(tenant).put_many(pairs)

    def getter(self, tenant: str) -> Callable[[bytes], Any]:
        return self._table(tenant).get

    def scan(self, tenant: str) -> Iterable[Pair]:
        return self._table(tenant).scan()

    def extents(self, tenant: str) -> set[Extent]:
        return set(self._table(tenant).extents())

    def drop(self, tenant: str) -> None:
        self._store.drop_tenant(tenant)

    def erase(self, tenant: str) -> None:
        self.drop(tenant)
        self.reclaim(tenant)

    def reclaim(self, tenant: str) -> None:
        self._store.reclaim(tenant)

    def flush(self) -> None:
        self._store.flush()

    def is_busy(self) -> bool:
        return is_keyrange_busy()


class RocksDb(Subject):
    """A column family for each tenant, which keeps their files apart. Values are incompressible, so it does not try.

    `frugal` pages the indexes and filters through a small cache and bounds the open files, for a very large table.
    """

    # Not "compaction-pending", which universal compaction may leave set for good when it finds nothing to pick.
    BUSY = "num-running-compactions", "num-running-flushes", "mem-table-flush-pending"
    FRUGAL_CACHE, FRUGAL_FILES = 128 << 20, 200
    READ_AHEAD = 2 << 20

    def __init__(
        self, folder: Path, file_size: int, *, universal: bool = False, half_buffer: bool = False, frugal: bool = False
    ) -> None:
        super().__init__(folder, file_size)
        self._universal, self._frugal = universal, frugal
        self._buffer = file_size // 2 if half_buffer else file_size
        self._loaded: dict[str, set[Extent]] = {}
        self.name = f"RocksDB ({'universal' if universal else 'leveled'}, {self._buffer / 2**20:.3g} MiB buffer)"

    def _new_options(self) -> Any:
        rocksdict = self._rocksdict
        blocks, options = rocksdict.BlockBasedOptions(), rocksdict.Options(raw_mode=True)
        blocks.set_bloom_filter(10, False)
        blocks.set_block_cache(rocksdict.Cache(self.FRUGAL_CACHE if self._frugal else CACHE))
        if self._frugal:
            blocks.set_index_type(rocksdict.BlockBasedIndexType.two_level_index_search())
            blocks.set_partition_filters(True)
            blocks.set_cache_index_and_filter_blocks(True)
            options.set_max_open_files(self.FRUGAL_FILES)
        options.set_block_based_table_factory(blocks)
        options.set_compression_type(rocksdict.DBCompressionType.none())
        options.set_write_buffer_size(self._buffer)
        options.set_target_file_size_base(self.file_size)
        options.set_max_bytes_for_level_base(4 * self.file_size)
        options.set_level_compaction_dynamic_level_bytes(True)
        if self._universal:
            options.set_compaction_style(rocksdict.DBCompactionStyle.universal())
        return options

    def __enter__(self) -> Self:
        import rocksdict

        self._rocksdict: Any = rocksdict
        self._options = self._new_options()
        self.folder.mkdir(parents=True, exist_ok=True)
        known = rocksdict.Rdict.list_cf(str(self.folder)) if (self.folder / "CURRENT").exists() else []
        families = dict.fromkeys(known, self._options) or None
        self._db: Any = rocksdict.Rdict(str(self.folder), self._options, families)
        self._families: dict[str, Any] = {name: self._db.get_column_family(name) for name in known}
        return self

    def __exit__(self, *exception: object) -> None:
        # The database stays open until the last of its families' handles has been closed.
        for family in self._families.values():
            family.close()
        self._db.close()
        del self._db, self._families, self._options, self._rocksdict

    def _family(self, tenant: str) -> Any:
        if tenant not in self._families:
            self._families[tenant] = self._db.create_column_family(tenant, self._options)
        return self._families[tenant]

    def _files(self) -> set[Extent]:
        return {Extent(file["name"].lstrip("/"), 0, file["size"]) for file in self._db.live_files()}

    def load(self, tenants: Mapping[str, Iterator[Pair]]) -> None:
        moving = self._rocksdict.IngestExternalFileOptions()
        moving.set_move_files(True)
        for tenant, pairs in tenants.items():
            before = self._files()
            self._family(tenant).ingest_external_file(list(self._write_files(pairs)), moving)
            self._loaded[tenant] = self._files() - before

    def _write_files(self, pairs: Iterator[Pair]) -> Iterator[str]:
        for serial, first in enumerate(pairs):
            path, writer = str(self.folder / f"load-{serial}.tmp"), self._rocksdict.SstFileWriter(self._options)
            writer.open(path)
            for key, value in chain([first], islice(pairs, self.file_size // sum(map(len, first)))):
                writer[key] = value
            writer.finish()
            yield path

    def put_many(self, tenant: str, pairs: list[Pair]) -> None:
        family, batch = self._family(tenant), self._rocksdict.WriteBatch(raw_mode=True)
        batch.set_default_column_family(self._db.get_column_family_handle(tenant))
        put = batch.put
        for key, value in pairs:
            put(key, value)
        family.write(batch)

    def getter(self, tenant: str) -> Callable[[bytes], Any]:
        get: Callable[[bytes], Any] = self._family(tenant).get
        return get

    def scan(self, tenant: str) -> Iterable[Pair]:
        reading = self._rocksdict.ReadOptions()
        reading.fill_cache(False)
        reading.set_readahead_size(self.READ_AHEAD)
        pairs: Iterable[Pair] = self._family(tenant).items(read_opt=reading)
        return pairs

    def extents(self, tenant: str) -> set[Extent]:
        return self._loaded[tenant] & self._files()

    def drop(self, tenant: str) -> None:
        self._db.drop_column_family(tenant)
        # Its files are deleted when its last handle goes.
        del self._families[tenant]

    def erase(self, tenant: str) -> None:
        # Only a flush gets its rows out of the log.
        self._family(tenant).flush()
        self.drop(tenant)

    def reclaim(self, tenant: str) -> None:
        self._family(tenant).compact_range(None, None)

    def flush(self) -> None:
        for family in self._families.values():
            family.flush()

    def is_busy(self) -> bool:
        families = self._families.values()
        return any(family.property_int_value(f"rocksdb.{name}") for family in families for name in self.BUSY)
