"""keyrange, with its default settings but for `sync`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import keyrange
from keyrange.tools.bench.datasets import Address, Pair, fresh
from keyrange.tools.bench.engines import prefixing
from keyrange.tools.bench.engines.contender import Batch, Contender, Put, Step
from keyrange.tools.bench.results import OURS
from keyrange.tools.bench.timing import Loop, is_keyrange_busy, wait_while


class Keyrange(Contender):
    name = module = OURS

    def open(self, *, sync: bool, auto_compact: bool = True) -> None:
        self.db = keyrange.open(self.folder, sync=sync, auto_compact=auto_compact)
        self._tables: dict[int, keyrange.Table] = {}

    def close(self) -> None:
        super().close()
        self._tables = {}

    def table(self, tenant: int) -> keyrange.Table:
        if tenant not in self._tables:
            self._tables[tenant] = self.db.tenant(str(tenant)).table("rows")
        return self._tables[tenant]

    def is_busy(self) -> bool:
        return is_keyrange_busy()

    def catch_up(self) -> None:
        """Rows in the log are not sorted until a flush or a read, and an idle store may flush in another's turn."""
        self.finish()

    def flush(self) -> None:
        self.db.flush()

    def sync(self) -> None:
        """Flushing and closing have synced already."""

    def compact(self) -> None:
        self.db.compact()

    def reclaim(self) -> None:
        self.db.reclaim()

    def hold_still(self) -> None:
        wait_while(self.is_busy)
        self.close()
        self.open(sync=False, auto_compact=False)

    @contextmanager
    def compacting(self) -> Iterator[None]:
        """A full compaction starts with the turn, whether or not one is due."""
        with ThreadPoolExecutor(1) as thread:
            compaction = thread.submit(self.compact)
            yield
            compaction.result()

    def plain(self, answer: Any) -> Any:
        return tuple(answer.values()) if isinstance(answer, dict) else answer

    def loader(self, tenants: Sequence[Sequence[Pair]], prefixed: list[Pair], *, in_order: bool) -> Callable[[], None]:
        copies = [_copied(pairs) for pairs in tenants]

        def load() -> None:
            self.db.load((self.table(tenant), pairs) for tenant, pairs in enumerate(copies))

        return load

    def _held(self, rows: Sequence[Address]) -> list[tuple[keyrange.Table, bytes]]:
        return [(self.table(tenant), fresh(key)) for tenant, key in rows]

    def gets(self, rows: Sequence[Address]) -> Loop:
        return (table.get(key) for table, key in self._held(rows))

    def gets_of_many(self, groups: Sequence[tuple[int, list[bytes]]]) -> Loop:
        held = [(self.table(tenant), list(map(fresh, keys))) for tenant, keys in groups]
        return (table.get_many(keys) for table, keys in held)

    def scans_up(self, starts: Sequence[Address], count: int) -> Loop:
        return (list(table.scan(key, limit=count)) for table, key in self._held(starts))

    def scans_down(self, starts: Sequence[Address], count: int) -> Loop:
        return (list(table.scan(None, key, reverse=True, limit=count)) for table, key in self._held(starts))

    def puts(self, rows: Sequence[Put]) -> Loop:
        held = [(self.table(tenant), fresh(key), fresh(value)) for tenant, key, value in rows]

        def loop() -> Loop:
            for table, key, value in held:
                table.put(key, value)
                yield None

        return loop()

    def batches(self, batches: Sequence[Batch]) -> Loop:
        held = [(self.table(tenant), _copied(pairs)) for tenant, pairs in batches]

        def loop() -> Loop:
            for table, pairs in held:
                table.put_many(pairs)
                yield None

        return loop()

    def mix(self, steps: Sequence[Step]) -> Loop:
        held = [(self.table(tenant), fresh(key), value and fresh(value), count) for tenant, key, value, count in steps]

        def loop() -> Loop:
            for table, key, value, count in held:
                if value is not None:
                    table.put(key, value)
                    yield None
                elif count:
                    yield list(table.scan(key, limit=count))
                else:
                    yield table.get(key)

        return loop()

    def delete(self, rows: Sequence[Address]) -> None:
        for table, key in self._held(rows):
            table.delete(key)

    def everything(self) -> Iterator[tuple[bytes, Iterable[Pair]]]:
        tables = [(prefixing.prefix_of(tenant), self.table(tenant)) for tenant in sorted(map(int, self.db.tenants()))]
        return ((prefix, table.scan()) for prefix, table in tables)


def _copied(pairs: Sequence[Pair]) -> list[Pair]:
    return [(fresh(key), fresh(value)) for key, value in pairs]
