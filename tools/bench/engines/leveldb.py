"""LevelDB, with Bloom filters and a large cache. Scans share one iterator, which is renewed only after a write."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from keyrange.tools.bench.datasets import Address, Pair
from keyrange.tools.bench.engines import prefixing
from keyrange.tools.bench.engines.contender import Batch, Put, Step
from keyrange.tools.bench.engines.peer import CACHE, LOAD_BATCH, WRITE_BUFFER, Peer
from keyrange.tools.bench.timing import Loop, drain

# LevelDB's own constants: it compacts level 0 at this many files, and level n at this many bytes times 10 ** n.
LEVEL_0_FILES, LEVEL_BYTES = 4, 1 << 20
BEYOND_ALL_KEYS = b"\xff\xff\xff"


class LevelDb(Peer):
    name, module = "LevelDB", "plyvel"

    def open(self, *, sync: bool) -> None:
        import plyvel

        self._sync = sync
        self.db = plyvel.DB(
            str(self.folder),
            create_if_missing=True,
            compression=None,
            bloom_filter_bits=10,
            lru_cache_size=CACHE,
            write_buffer_size=WRITE_BUFFER,
            max_file_size=WRITE_BUFFER,
        )

    def is_busy(self) -> bool:
        """It has no call for this. A second log means a flush, and a table newer than all listed a compaction."""
        listing = re.split(rb"(?m)^--- level \d+ ---$", self.db.get_property(b"leveldb.sstables"))[1:]
        levels = [{int(file): int(size) for file, size in re.findall(rb"(?m)^ (\d+):(\d+)", each)} for each in listing]
        newest = max((file for level in levels for file in level), default=0)
        return (
            len(levels[0]) >= LEVEL_0_FILES
            or any(sum(level.values()) >= LEVEL_BYTES * 10**depth for depth, level in enumerate(levels[1:-1], 1))
            or len(list(self.folder.glob("*.log"))) > 1
            or any(int(path.stem) > newest for path in self.folder.glob("*.ldb"))
        )

    def flush(self) -> None:
        # Compacting a range that holds nothing writes out the memtable, and does no more.
        self.db.compact_range(start=BEYOND_ALL_KEYS, stop=BEYOND_ALL_KEYS)

    def compact(self) -> None:
        self.db.compact_range(start=b"", stop=BEYOND_ALL_KEYS)

    def _write(self, batches: Iterable[list[Pair]]) -> Loop:
        for pairs in batches:
            with self.db.write_batch(sync=self._sync) as batch:
                put = batch.put
                for key, value in pairs:
                    put(key, value)
            yield None

    def load(self, pairs: list[Pair], *, in_order: bool) -> None:
        drain(self._write(pairs[start : start + LOAD_BATCH] for start in range(0, len(pairs), LOAD_BATCH)))
        self.flush()

    def gets(self, rows: Sequence[Address]) -> Loop:
        get = self.db.get
        return (get(key) for key in prefixing.keys_of(rows))

    def gets_of_many(self, groups: Sequence[tuple[int, list[bytes]]]) -> Loop:
        get = self.db.get
        return (list(map(get, keys)) for keys in prefixing.groups_of(groups))

    def _scans(self, keys: list[bytes], count: int, *, reverse: bool) -> Loop:
        with self.db.iterator(reverse=reverse) as rows:
            for key in keys:
                rows.seek(key)
                yield list(islice(rows, count))

    def scans_up(self, starts: Sequence[Address], count: int) -> Loop:
        return self._scans(prefixing.keys_of(starts), count, reverse=False)

    def scans_down(self, starts: Sequence[Address], count: int) -> Loop:
        return self._scans(prefixing.keys_of(starts), count, reverse=True)

    def puts(self, rows: Sequence[Put]) -> Loop:
        put, pairs = self.db.put, prefixing.puts_of(rows)
        if self._sync:
            return (put(key, value, sync=True) for key, value in pairs)
        return (put(key, value) for key, value in pairs)

    def batches(self, batches: Sequence[Batch]) -> Loop:
        return self._write(prefixing.batches_of(batches))

    def mix(self, steps: Sequence[Step]) -> Loop:
        get, put, iterator, prefixed = self.db.get, self.db.put, self.db.iterator, prefixing.steps_of(steps)

        def loop() -> Loop:
            rows = None
            for key, value, count in prefixed:
                if value is not None:
                    rows = None
                    yield put(key, value)
                elif count:
                    if rows is None:
                        rows = iterator()
                    rows.seek(key)
                    yield list(islice(rows, count))
                else:
                    yield get(key)

        return loop()

    def delete(self, rows: Sequence[Address]) -> None:
        drain(map(self.db.delete, prefixing.keys_of(rows)))

    def everything(self) -> Iterator[tuple[bytes, Iterable[Pair]]]:
        with self.db.iterator() as rows:
            yield b"", rows
