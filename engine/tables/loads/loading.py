"""Bulk loads: rows go straight into new files, which one frame of the log then puts on top of their tables."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from keyrange.errors import ConflictError, InvalidInputError
from keyrange.host.guards import Closing, GuardStack, holding
from keyrange.host.interrupts import Uninterrupted
from keyrange.host.patience import Retries, tidy_up
from keyrange.instance.enforcement import Holdings, Proposal
from keyrange.instance.engine import Engine
from keyrange.instance.fileset import FileSet, tenant_tag
from keyrange.instance.loads import loaded_layers
from keyrange.keyfile.cursor import Cursor
from keyrange.keyfile.reader import Range
from keyrange.keyfile.writing.building import SORT_MEMORY
from keyrange.keyfile.writing.rewrite import Rewrite
from keyrange.keyfile.writing.sorter import Sorter
from keyrange.layers.loggedtable import LoggedTable, MemtableLayer
from keyrange.layers.logindex import LogIndex
from keyrange.log.batch import DIRECTORY_ID, load_marker
from keyrange.log.logreader import EVERYTHING
from keyrange.log.readset import ANY_TABLE, ReadSet
from keyrange.meta.drafts import LOADED, Drafts, LoadNote, new_drafts
from keyrange.meta.generation import ReplacedError
from keyrange.meta.names import HISTORY, describe, holds_records, is_data, past_table, prefix_of
from keyrange.meta.rows import Identity
from keyrange.meta.volumes import Piece, VolumeWriter
from keyrange.tables.accounts import before_and_after, room_for_more
from keyrange.tables.directory import dropped, revoked
from keyrange.tables.finishing.history import drop_entries, exact_history_end, history_row, reload_entries
from keyrange.tables.loads.barrier import bar_whole_tenant, barred
from keyrange.tables.rules import RULES
from keyrange.tables.snapshot import SnapshotScope


class Loaded(NamedTuple):
    """One table's ranges in the load's files. `creates` says that the load itself makes the table."""

    identity: Identity
    pieces: list[Piece]
    creates: bool


@holding
def loading(engine: Engine) -> Iterator["Load"]:
    """Yields a Load, and commits what was added to it if the `with` block ends without an error."""
    engine.require_writable()
    engine.upkeep.limit_files()
    manifest, volume = engine.catalog.manifest(), engine.upkeep.compactor.sizes().volume
    with GuardStack() as in_doubt:
        with (
            new_drafts(engine.folder, LOADED) as drafts,
            Closing(
                VolumeWriter(
                    drafts, manifest.store_id, manifest.generation + 2, engine.settings.block_size, volume, SORT_MEMORY
                )
            ) as writer,
            Closing(Load(engine, drafts, writer)) as load,
        ):
            yield load
            in_doubt.callback(partial(tidy_up, engine.upkeep.tidy))
            committed = load.finish()
        in_doubt.dismiss()
    if committed:
        engine.upkeep.publish_load()
        for step in load.afterwards:
            step()


class Load:
    """Files being written, with ranges for each table that is loaded. Those may be of many tenants."""

    def __init__(self, engine: Engine, drafts: Drafts, writer: VolumeWriter) -> None:
        self.engine, self._drafts, self._writer = engine, drafts, writer
        self._tenants: dict[bytes, dict[bytes, Loaded]] = defaultdict(dict)
        self._barred: dict[bytes, tuple[bytes, ...]] = {}
        self._steps: list[Callable[[], None]] = []
        self._conditions: list[Callable[[], None]] = []
        self.afterwards: list[Callable[[], None]] = []  # Called once it has been committed. They must not raise.
        # The tables that the commit drops, or replaces with new ones of the same key.
        self._removed: dict[bytes, Identity] = {}
        self._changes = False
        self.waives_quota = False  # For a caller that holds the rows against the quota by itself.
        self.barrier: str | None = None  # The name of its write barrier, while the last steps run.
        # The table keys of the access keys through which rows have come. They must all still be there at the commit.
        self.permits: set[bytes] = set()
        # Each raises once one of those access keys has expired.
        self.expiry_checks: set[Callable[[], None]] = set()
        # By tenant: whether it had a quota when the load came to it, and if so the records and bytes added for it.
        self._limited: dict[bytes, bool] = {}
        self._metered: dict[bytes, tuple[int, int]] = {}
        # A caller waits for a load, so it may use a second core. Background merges may not.
        writer.overlapped = True
        writer.before_file = partial(engine.pacer.require_room, 0)

    def close(self) -> None:
        """Its steps refer back to it, so the files that they map would otherwise wait for a garbage collection."""
        self._steps, self._conditions = [], []

    def add_sorted(
        self, key: bytes, identity: Identity, feed: Callable[[Sorter], None], *, filtered: bool, metered: bool = True
    ) -> None:
        """Adds the rows that `feed` gives to a sorter, in any order, to the table.

        `filtered` gives their ranges a key filter, which is worth having if the table has older rows. Rows that are
        not `metered` meet the quota only at the end, and not as they come.
        """
        if key in self._tenants[prefix_of(key)]:
            raise InvalidInputError(f"{describe(key)} is given twice in one load")
        prefix = prefix_of(key)
        if is_metered := metered and is_data(key) and self._has_quota(prefix):
            feed = partial(self._feed_within_quota, key, feed)
        pieces, rows = self._writer.write_sorted(key, identity, feed, filtered)
        self._tenants[prefix][key] = Loaded(identity, pieces, False)
        self._changes |= rows > 0
        if is_metered:
            self._metered[prefix] = self._with_earlier_tables(key, *self._totals_added(key))
            room_for_more(partial(self.now, prefix), *self._metered[prefix])

    def replace_added(self, key: bytes, pairs: Iterable[tuple[bytes, bytes]]) -> None:
        """Adds rows that replace some of those that have been added to the table."""
        identity, earlier, creates = self._tenants[prefix_of(key)][key]
        # A file lists a table only once.
        self._writer.cut()
        pieces, _ = self._writer.write_sorted(key, identity, lambda sorter: sorter.add_pairs(pairs), True)
        self._tenants[prefix_of(key)][key] = Loaded(identity, earlier + pieces, creates)

    def _has_quota(self, prefix: bytes) -> bool:
        if prefix not in self._limited:
            self._limited[prefix] = self.now(prefix).rules().quota is not None
        return self._limited[prefix]

    def _feed_within_quota(self, key: bytes, feed: Callable[[Sorter], None], sorter: Sorter) -> None:
        """Has the sorter stop a load that cannot fit, so that it never takes much more of the disk than the quota."""

        def check(rows: int, size: int) -> tuple[int, int]:
            room = room_for_more(partial(self.now, prefix_of(key)), *self._with_earlier_tables(key, rows, size))
            return room if holds_records(key) else (room[1], room[1])

        sorter.watch(check)
        feed(sorter)

    def _with_earlier_tables(self, key: bytes, rows: int, size: int) -> tuple[int, int]:
        records, earlier_size = self._metered.get(prefix_of(key), (0, 0))
        return records + rows * holds_records(key), earlier_size + size

    def add_new_tables(self, rewrites: list[tuple[bytes, Identity, Rewrite]]) -> None:
        """Adds tables that the load itself creates. Committing fails if one exists by then, and is not removed."""
        pieces = self._writer.write_tables(rewrites)
        for key, identity, _ in rewrites:
            self._tenants[prefix_of(key)][key] = Loaded(identity, pieces[key], True)
            self._changes = True

    def remove_tables(self, tables: Mapping[bytes, Identity]) -> None:
        """Has the commit drop these, in favour of any new table of the same key. For a `before_publishing` step."""
        self._removed |= tables
        for key in tables:
            if key not in self._tenants[prefix_of(key)]:
                self._writer.list_dropped(key)

    def commit_if(self, condition: Callable[[], None]) -> None:
        """Has `finish` commit unless `condition` raises. No write of the load's tenants comes between the two."""
        self._conditions.append(condition)
        self._changes = True

    def before_publishing(self, start: bytes, step: Callable[[], None]) -> None:
        """Has `finish` run `step`, once a write barrier holds off the writers of tables whose keys have `start`."""
        self._barred[prefix_of(start)] = (*self._barred.get(prefix_of(start), ()), start)
        self._steps.append(step)

    def _ranges(self, key: bytes) -> list[Range]:
        return list(map(self._writer.read_back, self._tenants[prefix_of(key)][key].pieces))

    def rows_added(self, key: bytes) -> int:
        return self._totals_added(key)[0]

    def _totals_added(self, key: bytes) -> tuple[int, int]:
        ranges = self._ranges(key)
        layers = None if len(ranges) == 1 else loaded_layers(ranges, None)
        return (ranges[0].rows, ranges[0].live_bytes) if layers is None else layers.totals()

    def added(self, key: bytes) -> Cursor:
        layers = loaded_layers(self._ranges(key), None)
        return Cursor() if layers is None else layers.all_rows()

    def outcome(self, now: SnapshotScope, key: bytes, table_id: int) -> MemtableLayer:
        """The table as it will be once the load is committed: the new ranges on top of its layers in `now`."""
        stored = now.layer(key, table_id)
        if key not in self._tenants[now.prefix]:
            return stored
        layers = loaded_layers(self._ranges(key), stored.first())
        return LoggedTable(LogIndex(), now.tag, table_id, layers).at(EVERYTHING)

    def now(self, prefix: bytes) -> SnapshotScope:
        return SnapshotScope(self.engine, prefix, tenant_tag(prefix))

    def finish(self) -> bool:
        """Under a write barrier: runs the last steps, checks quotas, and commits. False if there was nothing to."""
        if not self._changes:
            return False
        self.engine.require_open()
        started = self.engine.control.committed
        quotas, recorded = self._quotas_and_histories()
        # A row of history must come after every earlier commit of its tenant, and before every later one.
        starts = dict.fromkeys(quotas, ()) | self._barred | {each: (each,) for each in recorded}
        with GuardStack() as ending, barred(self.engine, starts, revocable=True) as barrier, GuardStack() as refunds:
            self.barrier = barrier
            for step in self._steps:
                step()
            quotas, recorded = self._quotas_and_histories()
            recorded = [prefix for prefix in recorded if starts.get(prefix) == (prefix,)]
            for prefix in recorded:
                self._record(prefix)
            # Signal handlers are put off until the barrier is down: one that wrote would wait for its own thread.
            ending.enter(Uninterrupted())
            quotas = {prefix: quota for prefix, quota in quotas.items() if prefix in starts}
            # A quota is held against all of a tenant's tables, so all of them must stand still.
            for prefix in quotas:
                bar_whole_tenant(self.engine, prefix, barrier)
            for prefix, quota in quotas.items():
                if self.engine.enforcer is not None and not self.waives_quota:
                    puts = {key: self.rows_added(key) for key in self._tenants[prefix]}
                    write = Proposal(puts, 0, partial(self._holdings, prefix))
                    refunds.callback(self.engine.enforcer.admit_write(prefix, quota, write))
            self._writer.finish()
            self.engine.folder.sync()
            self.engine.require_open()
            self._commit(partial(self._require_same_rules, started, quotas, recorded, dict.fromkeys(starts, barrier)))
            refunds.dismiss()
        return True

    def _quotas_and_histories(self) -> tuple[dict[bytes, Mapping[str, Any]], list[bytes]]:
        """The quotas by tenant, and the tenants that keep a history."""
        rules = [(prefix, self.now(prefix).rules()) for prefix in self._tenants]
        quotas = {prefix: each.quota for prefix, each in rules if each.quota is not None}
        return quotas, [prefix for prefix, each in rules if each.history is not None]

    def _record(self, prefix: bytes) -> None:
        now = self.now(prefix)
        loaded = self._tenants[prefix]
        entries = drop_entries(key for key in sorted(self._removed.keys() - loaded.keys()) if key.startswith(prefix))
        entries += reload_entries(key for key, each in loaded.items() if each.creates or self.rows_added(key))
        if entries and (end := exact_history_end(now.fileset, prefix, now.tag, now.position)) is not None:
            row = history_row(end.stamp, entries)
            self.add_sorted(prefix + HISTORY, end.identity, lambda sorter: sorter.add_pairs([row]), filtered=True)

    def _require_same_rules(
        self, since: int, quotas: dict[bytes, Mapping[str, Any]], recorded: list[bytes], barriers: dict[bytes, str]
    ) -> None:
        # Every change of a tenant's rules drops a table.
        if self.engine.control.last_drop > since:
            quotas_now, recorded_now = self._quotas_and_histories()
            if quotas_now != quotas:
                raise ConflictError("a quota was changed as this load was ending, so nothing was loaded")
            if recorded_now != recorded:
                raise ConflictError("a history was started as this load was ending, so nothing was loaded")
            if any(self.now(prefix).rules().barrier != name for prefix, name in barriers.items()):
                raise ConflictError("this process stood still and writers went on, so nothing was loaded")

    def _holdings(self, prefix: bytes) -> tuple[Holdings, Holdings]:
        now, tables = self.now(prefix), [(key, each.identity) for key, each in self._tenants[prefix].items()]
        outcomes = ((key, self.outcome(now, key, each.id), now.clock_for(each)) for key, each in tables)
        return before_and_after(now, outcomes)

    def _commit(self, require_same_rules: Callable[[], None]) -> None:
        engine, tables = self.engine, {key: each for loaded in self._tenants.values() for key, each in loaded.items()}
        tags, note = list(map(tenant_tag, self._tenants)), LoadNote(self._drafts.token, len(self._writer.files))
        listed = {key for key, table in tables.items() if table.creates}.union(self._removed)
        ids = [identity.id for identity in (*(table.identity for table in tables.values()), *self._removed.values())]
        marker = load_marker(tags, ids, sorted(listed), note.encode())
        keys = (*tables, *self.permits, *(prefix + RULES for prefix in self._tenants))
        reads: dict[int, list[tuple[bytes, bytes | None]]] = {DIRECTORY_ID: [(key, past_table(key)) for key in keys]}
        if self._conditions:
            reads[ANY_TABLE] = [(b"", None)]
        # From here on the log may name the files, so only a sweep, which looks there, may remove them.
        self._drafts.names.clear()
        retries = Retries(engine.folder.patience, "committing a load")
        while True:
            fileset, position = engine.follower.now()
            with suppress(ReplacedError):
                for condition in (*self._conditions, *self.expiry_checks):
                    condition()
                _require_as_they_were(fileset, position, tables, self._removed)
                if any(self.now(prefix_of(key)).identity(key) is None for key in self.permits):
                    raise revoked()
                require_same_rules()
                if engine.commit(marker, ReadSet(tags, position, reads), fileset):
                    return engine.sync()
            retries.count()


def _require_as_they_were(
    fileset: FileSet, position: int, tables: dict[bytes, Loaded], removed: dict[bytes, Identity]
) -> None:
    """Raises if a table to be created exists by now, or one to be loaded has been dropped or replaced."""
    for key, table in tables.items():
        identity = fileset.identity(key, tenant_tag(prefix_of(key)), position & EVERYTHING)
        if table.creates and identity != removed.get(key):
            raise InvalidInputError(f"{describe(key)} exists already")
        if not table.creates and identity != table.identity:
            if identity is not None and identity.same_table(table.identity):
                raise ConflictError(f"{describe(key)} was replaced by an import or a restore, so nothing was loaded")
            raise dropped(key)
