"""Putting an export's tables into a tenant, as one load that also removes the tables which they replace.

A table that the tenant has already, with the same types, keeps the high bits of its id, and so its handles.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from keyrange.encoding.codec import pack_value
from keyrange.errors import CorruptionError, InvalidInputError
from keyrange.host.patience import Retries
from keyrange.indexing.changes import index_numbers
from keyrange.instance.enforcement import Holdings, Proposal
from keyrange.jobs import ending, ledger
from keyrange.keyfile.writing.rewrite import Copy
from keyrange.layers.expired import live_totals
from keyrange.layers.layer import ExtentLayer
from keyrange.meta.names import (
    DEFINITION,
    LAST_KEY,
    SPREAD,
    STATE,
    collection_starts,
    is_data,
    is_exported,
    is_member,
    is_system,
    tenant_name,
)
from keyrange.meta.rows import Identity
from keyrange.records.definition import Definition
from keyrange.records.members import member_key
from keyrange.search.contract import counter_of
from keyrange.tables.accounts import before_and_after, holdings_in, room_for_more
from keyrange.tables.counters import STRIPES
from keyrange.tables.live import LiveScope
from keyrange.tables.loads.loading import Load
from keyrange.tables.loads.renumbering import LOW_BITS, renumbered, unused_low_bits
from keyrange.tables.rules import usage_of
from keyrange.tables.snapshot import SnapshotScope
from keyrange.tenancy.transfer import Export

# What a quota says of the tenant's own calls, such as their rate and the size of a batch, does not bind a restore.
LIMITS_OF_SIZE = "max_bytes", "max_records"


class _Overtaken(Exception):
    """A table was created or dropped while the import was writing, so the ids that it chose are outdated."""


class Replication(NamedTuple):
    """For an import that several copies of a store make, and that must leave them equal.

    Ids come from `seed` and from those that the tenant has. `record` adds to the load what must commit with it.
    """

    seed: int
    record: Callable[[Load], None]


def import_into(scope: LiveScope, export: Export, *, replace: bool, replication: Replication | None = None) -> None:
    export.require_known_collections()
    retries = Retries(scope.home.folder.patience, "importing a tenant")
    while True:
        with suppress(_Overtaken), scope.loading() as load:
            return TenantImport(load, scope.prefix, export, replace, replication).add()
        retries.count()


def _require_no_spread_collection(now: SnapshotScope) -> None:
    if any(key.startswith(now.prefix + SPREAD) for key in now.table_keys()):
        raise InvalidInputError(
            f"tenant {tenant_name(now.prefix)!r} has a spread collection, which cannot be replaced at one moment; "
            "name another tenant, or drop that collection"
        )


def _exported_tables(now: SnapshotScope) -> dict[bytes, Identity]:
    return {key: identity for key in filter(is_exported, now.table_keys()) if (identity := now.identity(key))}


def _handle_key(key: bytes) -> bytes:
    """The key of the table whose id a handle goes by: the table's own, or its collection's state."""
    return collection_starts({key})[0] + STATE[1:] if is_member(key) else key


class TenantImport:
    def __init__(
        self, load: Load, prefix: bytes, export: Export, replace: bool, replication: Replication | None
    ) -> None:
        self._load, self._prefix, self._replace, self._replication = load, prefix, replace, replication
        # Damage is one of the reasons to restore a tenant. But a copy that ignored it would differ from the others.
        self._tolerated = (CorruptionError,) if replication is None else ()
        self._identities = {prefix + name: identity for name, identity, _ in export.tables}
        self._rows = {prefix + name: rows for name, _, rows in export.tables}
        self._state_rows = {
            start + STATE[1:]: self._abandon_change(start) for start in collection_starts({*self._rows})
        }
        # The tenant's tables when the ids were chosen.
        self._present: dict[bytes, Identity] = {}
        # Other tables get wholly new ids, so that handles to a dropped original stay dead. One mask serves for all,
        # since the ids of a collection's members are derived from each other.
        self._mask = (int.from_bytes(os.urandom(8)) if replication is None else replication.seed) & ~1

    def add(self) -> None:
        load, now = self._load, self._load.now(self._prefix)
        self._present = _exported_tables(now)
        self._require_room(now)
        if not (self._rows or (self._replace and self._present)):
            return
        low_bits = unused_low_bits(load.engine, self._prefix, ()) if self._present and not self._replication else 0
        load.add_new_tables(
            [
                (key, self._new_identity(key, low_bits), Copy(rows))
                for key, rows in self._rows.items()
                if not (self._is_last_key(key) and self._present)
            ]
        )
        for key, rows in self._state_rows.items():
            if rows:
                load.replace_added(key, rows)
        if self._replication is not None and self._rows:
            self._replication.record(load)
        load.waives_quota = self._replace
        # A barrier is a table too, so after a kill it would show a tenant that has never had any.
        if now.table_keys():
            load.before_publishing(self._prefix, self._remove_present_tables)
            load.commit_if(lambda: self._require_no_rows(load.now(self._prefix)))
        else:
            load.commit_if(self._require_no_tables)

    def _abandon_change(self, start: bytes) -> list[tuple[bytes, bytes]]:
        """Gives up a change of columns that a job was making at the export, since no job comes along to end it.

        Its indexes are left out. Returns the rows that the collection's state then has in the place of its own.
        """
        state = self._rows.get(start + STATE[1:])
        if state is None or not (stored := state.get(DEFINITION)) or not (was := Definition.decode(stored)).by_job:
            return []
        rows = [(DEFINITION, was.without_pending().without_dropped_fills().encode())]
        for number in index_numbers(was) - index_numbers(was.without_pending()):
            self._rows.pop(member_key(start, number), None)
            stripes = (counter_of(number) + bytes([stripe]) for stripe in range(STRIPES))
            rows += ((stripe, bytes(len(count))) for stripe in stripes if (count := state.get(stripe)))
        return rows

    def _is_last_key(self, key: bytes) -> bool:
        return key.startswith(self._prefix + LAST_KEY)

    def _new_identity(self, key: bytes, low_bits: int) -> Identity:
        was, handle_key = self._identities[key], _handle_key(key)
        present, theirs = self._present.get(handle_key), self._identities.get(handle_key)
        if is_system(key) or present is None or theirs is None or present[1:] != theirs[1:]:
            return was._replace(id=was.id ^ self._mask)
        if self._replication is not None:
            # Each copy's files have other remains of earlier ids. Counting on from the present one avoids them all.
            low_bits = (present.id + 2) & LOW_BITS | 1
        return renumbered(was._replace(id=was.id ^ theirs.id ^ present.id), low_bits)

    def _require_room(self, now: SnapshotScope) -> None:
        layers = [
            (key, ExtentLayer(rows, None), now.clock_for(self._identities[key])) for key, rows in self._rows.items()
        ]
        if not self._replace:
            self._require_no_rows(now)
            room_for_more(partial(self._load.now, self._prefix), *usage_of(layers))
            return
        _require_no_spread_collection(now)
        quota = {name: limit for name, limit in (now.rules().quota or {}).items() if name in LIMITS_OF_SIZE}
        if quota and (enforcer := self._load.engine.enforcer) is not None:
            before, after = Holdings(), Holdings(*map(sum, zip(*(holdings_in(*each) for each in layers), strict=True)))
            with suppress(*self._tolerated):
                before = before_and_after(now, ())[0]
            puts = {key: rows.rows for key, rows in self._rows.items()}
            enforcer.admit_write(self._prefix, quota, Proposal(puts, 0, lambda: (before, after)))

    def _require_no_rows(self, now: SnapshotScope) -> None:
        """Empty tables are in nobody's way: a service makes them anew with its first read."""
        if self._replace:
            return
        tables = ((key, identity) for key, identity in _exported_tables(now).items() if is_data(key))
        has_rows = any(live_totals(now.layer(key, each.id), now.clock_for(each))[0] for key, each in tables)
        # An upload that waits for its turn is data too.
        others = self._prefix + SPREAD, self._prefix + ledger.UPLOAD
        if has_rows or any(key.startswith(others) for key in now.table_keys()):
            raise InvalidInputError(
                f"tenant {tenant_name(self._prefix)!r} has data already; name another, or replace it"
            )

    def _require_no_tables(self) -> None:
        if self._load.now(self._prefix).table_keys():
            raise _Overtaken

    def _remove_present_tables(self) -> None:
        """It runs under the write barrier, so what it finds is what the commit replaces."""
        now = self._load.now(self._prefix)
        present, handled = _exported_tables(now), {_handle_key(key) for key in self._rows if not is_system(key)}
        if bool(present) != bool(self._present) or any(present.get(key) != self._present.get(key) for key in handled):
            raise _Overtaken
        self._require_room(now)
        removed = {key: identity for key, identity in present.items() if self._is_replaced(key, handled)}
        for key in filter(self._is_last_key, self._rows.keys() | removed.keys()) if present else ():
            if self._has_appended_further(now, key):
                removed.pop(key, None)
            elif key in self._rows:
                self._load.add_new_tables([(key, self._new_identity(key, 0), Copy(self._rows[key]))])
        self._load.remove_tables(removed | self._cancel_jobs(now))

    def _is_replaced(self, key: bytes, handled: set[bytes]) -> bool:
        owner = self._prefix + key.removeprefix(self._prefix).partition(b" ")[2] if is_system(key) else _handle_key(key)
        return self._replace or owner in handled

    def _has_appended_further(self, now: SnapshotScope, key: bytes) -> bool:
        """`append` never gives a key twice, not even that of a row which a restore has taken back."""
        if self._prefix + key.removeprefix(self._prefix + LAST_KEY) not in self._rows:
            return False
        with suppress(*self._tolerated):
            if (table := now.find(key)) is not None:
                return key not in self._rows or table.get(b"", b"") >= (self._rows[key].get(b"") or b"")
        return False

    def _cancel_jobs(self, now: SnapshotScope) -> dict[bytes, Identity]:
        """Ends the jobs that would go on to change the imported records. Returns the tables to drop with them."""
        jobs = self._prefix + ledger.JOBS
        if (identity := now.identity(jobs)) is None:
            return {}
        try:
            entries = [each for each in ledger.entries(now) if each["status"] in ledger.UNFINISHED]
        except self._tolerated:
            keys = [jobs, *(key for key in now.table_keys() if key.startswith(self._prefix + ledger.UPLOAD))]
        else:
            ended = (
                ending.ended(each, ledger.CANCELLED, "an import or a restore replaced its data") for each in entries
            )
            if rows := [(each["id"].encode(), pack_value(each)) for each in ended]:
                self._load.add_sorted(jobs, identity, lambda sorter: sorter.add_pairs(rows), filtered=True)
            keys = [self._prefix + ledger.upload_name(each["id"]) for each in entries]
        return {key: found for key in keys if (found := now.identity(key)) is not None}
