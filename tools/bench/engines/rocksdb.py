"""RocksDB, with Bloom filters and a large cache. It ingests a sorted load as one file."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from keyrange.tools.bench.datasets import Address, Pair
from keyrange.tools.bench.engines import prefixing
from keyrange.tools.bench.engines.contender import Batch, Put, Step
from keyrange.tools.bench.engines.peer import CACHE, LOAD_BATCH, WRITE_BUFFER, Peer
from keyrange.tools.bench.timing import Loop, drain

SIGNS_OF_WORK = "mem-table-flush-pending", "num-running-flushes", "compaction-pending", "num-running-compactions"


class RocksDb(Peer):
    name, module = "RocksDB", "rocksdict"
    # None leaves RocksDB its default block cache.
    cache_bytes: int | None = CACHE

    def tune(self, options: Any) -> None:
        """For a variant that suits some work better."""

    def open(self, *, sync: bool) -> None:
        import rocksdict

        self._rocksdict: Any = rocksdict
        blocks = rocksdict.BlockBasedOptions()
        blocks.set_bloom_filter(10, False)
        if self.cache_bytes is not None:
            blocks.set_block_cache(rocksdict.Cache(self.cache_bytes))
        self._options = rocksdict.Options(raw_mode=True)
        self._options.set_block_based_table_factory(blocks)
        self._options.set_compression_type(rocksdict.DBCompressionType.none())
        self._options.set_write_buffer_size(WRITE_BUFFER)
        self.tune(self._options)
        # Unless the family is named, rocksdict reopens it with its stored options and a block cache of 8 MiB.
        self.db = self._rocksdict.Rdict(str(self.folder), self._options, {"default": self._options})
        writing = self._rocksdict.WriteOptions()
        writing.sync = sync
        self.db.set_write_options(writing)

    def is_busy(self) -> bool:
        return any(self.db.property_int_value(f"rocksdb.{sign}") for sign in SIGNS_OF_WORK)

    def flush(self) -> None:
        self.db.flush()

    def compact(self) -> None:
        self.db.compact_range(None, None)

    def _write(self, batches: Iterable[list[Pair]], options: Any = None) -> Loop:
        new_batch, write = self._rocksdict.WriteBatch, self.db.write
        for pairs in batches:
            batch = new_batch(raw_mode=True)
            for key, value in pairs:
                batch[key] = value
            yield write(batch, options)

    def _ingest(self, pairs: list[Pair]) -> None:
        path, writer = str(self.folder / "load.tmp"), self._rocksdict.SstFileWriter(self._options)
        writer.open(path)
        for key, value in pairs:
            writer[key] = value
        writer.finish()
        moving = self._rocksdict.IngestExternalFileOptions()
        moving.set_move_files(True)
        self.db.ingest_external_file([path], moving)

    def load(self, pairs: list[Pair], *, in_order: bool) -> None:
        if in_order:
            self._ingest(pairs)
            return
        unlogged = self._rocksdict.WriteOptions()
        unlogged.disable_wal = True
        drain(self._write((pairs[start : start + LOAD_BATCH] for start in range(0, len(pairs), LOAD_BATCH)), unlogged))
        self.flush()

    def gets(self, rows: Sequence[Address]) -> Loop:
        db = self.db
        return (db[key] for key in prefixing.keys_of(rows))

    def gets_of_many(self, groups: Sequence[tuple[int, list[bytes]]]) -> Loop:
        get = self.db.get
        return (get(keys) for keys in prefixing.groups_of(groups))

    def scans_up(self, starts: Sequence[Address], count: int) -> Loop:
        items = self.db.items
        return (list(islice(items(from_key=key), count)) for key in prefixing.keys_of(starts))

    def scans_down(self, starts: Sequence[Address], count: int) -> Loop:
        items, end = self.db.items, count + 1
        # It starts at the key itself, which is one of the rows.
        return (list(islice(items(backwards=True, from_key=key), 1, end)) for key in prefixing.keys_of(starts))

    def puts(self, rows: Sequence[Put]) -> Loop:
        db, pairs = self.db, prefixing.puts_of(rows)

        def loop() -> Loop:
            for key, value in pairs:
                db[key] = value
                yield None

        return loop()

    def batches(self, batches: Sequence[Batch]) -> Loop:
        return self._write(prefixing.batches_of(batches))

    def mix(self, steps: Sequence[Step]) -> Loop:
        db, prefixed = self.db, prefixing.steps_of(steps)

        def loop() -> Loop:
            for key, value, count in prefixed:
                if value is not None:
                    db[key] = value
                    yield None
                elif count:
                    yield list(islice(db.items(from_key=key), count))
                else:
                    yield db[key]

        return loop()

    def delete(self, rows: Sequence[Address]) -> None:
        drain(map(self.db.delete, prefixing.keys_of(rows)))

    def everything(self) -> Iterator[tuple[bytes, Iterable[Pair]]]:
        yield b"", self.db.items()
