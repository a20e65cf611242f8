"""Bulk loads: rows go straight into a new segment, which then becomes the newest extent of its tables."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

from keyrange.errors import ConflictError, InvalidInputError
from keyrange.host.guards import GuardStack, holding
from keyrange.host.interrupts import Uninterrupted
from keyrange.instance.enforcement import Sizes
from keyrange.instance.engine import Engine
from keyrange.instance.fileset import tenant_tag
from keyrange.instance.flush import flush_logs_before
from keyrange.keyfile.reader import Range
from keyrange.keyfile.writing.building import SORT_MEMORY
from keyrange.keyfile.writing.rewrite import Rewrite
from keyrange.keyfile.writing.sorter import Sorter
from keyrange.layers.layer import ExtentLayer
from keyrange.layers.loggedtable import LoggedTable, MemtableLayer
from keyrange.layers.logindex import LogIndex
from keyrange.log.batch import load_marker
from keyrange.log.logreader import EVERYTHING
from keyrange.meta.catalog import Generation
from keyrange.meta.names import describe, prefix_of
from keyrange.meta.rows import Identity
from keyrange.meta.storefile import StoreFileWriter
from keyrange.tables.barrier import bar_whole_tenant, barred
from keyrange.tables.directory import dropped
from keyrange.tables.rules import usage_of
from keyrange.tables.snapshot import SnapshotScope


class Loaded(NamedTuple):
    """One table's range in the load's segment. `creates` says that the table must not exist yet."""

    identity: Identity
    offset: int
    length: int
    creates: bool


@holding
def loading(engine: Engine) -> Iterator["Load"]:
    """Yields a Load, and publishes what was added to it if the `with` block ends without an error."""
    engine.require_writable()
    engine.upkeep.limit_files()
    with engine.publisher.new_file(SORT_MEMORY) as writer:
        load = Load(engine, writer)
        yield load
        load.finish()
    engine.upkeep.after_publish()


class Load:
    """One segment being written, with a range for each table that is loaded. Those may be of many tenants."""

    def __init__(self, engine: Engine, writer: StoreFileWriter) -> None:
        self.engine, self._writer = engine, writer
        self._tenants: dict[bytes, dict[bytes, Loaded]] = defaultdict(dict)
        self._barred: dict[bytes, tuple[bytes, ...]] = {}
        self._steps: list[Callable[[], None]] = []
        self._changes = False
        # A caller waits for a load, so it may use a second core. Background merges may not.
        self._writer.output.overlapped = True

    def add_sorted(self, key: bytes, identity: Identity, feed: Callable[[Sorter], None], *, filtered: bool) -> None:
        """Adds the rows that `feed` gives to a sorter, in any order, as the table's range.

        `filtered` gives the range a key filter, which is worth having if the table has older rows.
        """
        if key in self._tenants[prefix_of(key)]:
            raise InvalidInputError(f"{describe(key)} is given twice in one load")
        sorter = self._writer.sorter
        sorter.begin(filtered)
        feed(sorter)
        offset, length = sorter.finish()
        self._writer.list_table(key, identity, offset, length)
        self._tenants[prefix_of(key)][key] = Loaded(identity, offset, length, False)
        self._changes |= sorter.rows > 0

    def add_new_tables(self, rewrites: list[tuple[bytes, Identity, Rewrite]]) -> None:
        """Adds tables that the load itself creates. Publishing fails if one of them exists by then."""
        self._writer.write_tables(rewrites)
        for key, identity, rewrite in rewrites:
            self._tenants[prefix_of(key)][key] = Loaded(identity, rewrite.offset, rewrite.length, True)
            self._changes = True

    def before_publishing(self, start: bytes, step: Callable[[], None]) -> None:
        """Has `finish` run `step`, once a write barrier holds off the writers of tables whose keys have `start`."""
        self._barred[prefix_of(start)] = (*self._barred.get(prefix_of(start), ()), start)
        self._steps.append(step)

    def added(self, key: bytes) -> Range:
        _, offset, length, _ = self._tenants[prefix_of(key)][key]
        return self._writer.written_range(offset, length)

    def outcome(self, now: SnapshotScope, key: bytes, table_id: int) -> MemtableLayer:
        """The table as it will be once the load is published: the new range on top of its layers in `now`."""
        stored = now.layer(key, table_id)
        if key not in self._tenants[now.prefix]:
            return stored
        return LoggedTable(LogIndex(), now.tag, table_id, ExtentLayer(self.added(key), stored.first())).at(EVERYTHING)

    def now(self, prefix: bytes) -> SnapshotScope:
        return SnapshotScope(self.engine, prefix, tenant_tag(prefix))

    def finish(self) -> None:
        """Under a write barrier: runs the last steps, checks the tenants' quotas, and publishes the segment."""
        if not self._changes:
            return
        self.engine.require_open()
        started = self.engine.control.committed
        starts = dict.fromkeys(self._quotas(), ()) | self._barred
        with GuardStack() as ending, barred(self.engine, starts) as barrier, GuardStack() as refunds:
            for step in self._steps:
                step()
            # Signal handlers are put off until the barrier is down: one that wrote would wait for its own thread.
            ending.enter(Uninterrupted())
            quotas = {prefix: quota for prefix, quota in self._quotas().items() if prefix in starts}
            # A quota is held against all of a tenant's tables, so all of them must stand still.
            for prefix in quotas:
                bar_whole_tenant(self.engine, prefix, barrier)
            for prefix, quota in quotas.items():
                if self.engine.enforcer is not None:
                    puts = {key: self.added(key).rows for key in self._tenants[prefix]}
                    refunds.callback(
                        self.engine.enforcer.admit_write(prefix, quota, puts, partial(self._sizes, prefix))
                    )
            self._writer.sync_ranges()
            self.engine.require_open()
            self._publish(lambda: self.engine.control.last_drop <= started or self._quotas() == quotas)
            refunds.dismiss()

    def _quotas(self) -> dict[bytes, Mapping[str, Any]]:
        return {prefix: quota for prefix in self._tenants if (quota := self.now(prefix).rules().quota) is not None}

    def _sizes(self, prefix: bytes) -> tuple[Sizes, Sizes]:
        now = self.now(prefix)
        identities = {key: now.identity(key) for key in now.table_keys()}
        identities |= {key: loaded.identity for key, loaded in self._tenants[prefix].items()}
        after = ((key, self.outcome(now, key, identity.id)) for key, identity in identities.items() if identity)
        return now.usage(), usage_of(after)

    def _publish(self, same_quotas: Callable[[], bool]) -> None:
        """Publishes the segment, after flushing the logs if they hold anything of its tables.

        Reads look in the logs before any segment, so an older write left in a log would hide the loaded row.
        """
        engine, tables = self.engine, {key: each for loaded in self._tenants.values() for key, each in loaded.items()}
        with engine.publisher.locked():
            if _in_logs(engine, tables):
                engine.writer.rotate()
                engine.writer.sync()
                flush_logs_before(engine.publisher, engine.control.synced >> 32)
            with engine.writer.locked():
                engine.writer.sync()
                if _in_logs(engine, tables):
                    # Only what came in during the flush above, so writers are not held for long.
                    engine.writer.rotate_locked()
                    engine.writer.sync()
                    flush_logs_before(engine.publisher, engine.control.committed >> 32)
                _require_as_they_were(engine.catalog.load(), tables)
                if not same_quotas():
                    raise ConflictError("a quota was changed as this load was ending, so nothing was loaded")
                created = [key for key, table in tables.items() if table.creates]
                ids = [table.identity.id for table in tables.values()]
                engine.publisher.publish(self._writer)
                engine.writer.append_locked(load_marker(map(tenant_tag, self._tenants), ids, created, b""))
            engine.publisher.sweep()


def _require_as_they_were(generation: Generation, tables: dict[bytes, Loaded]) -> None:
    """Raises if a table to be created exists by now, or one to be loaded has been dropped."""
    for key, table in tables.items():
        row = generation.listed_row(key)
        if table.creates and row is not None:
            raise InvalidInputError(f"{describe(key)} exists already")
        if not table.creates and (row is None or row.identity != table.identity):
            raise dropped(key)


def _in_logs(engine: Engine, tables: dict[bytes, Loaded]) -> bool:
    logs = engine.follower.now()[0].logs
    for key, table in tables.items():
        tag = tenant_tag(prefix_of(key))
        for log in logs:
            if log.mentions(tag, table.identity.id) or log.listed(tag, key, EVERYTHING) is not None:
                return True
    return False
