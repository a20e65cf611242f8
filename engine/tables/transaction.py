"""Transactions: read from a snapshot, keep writes aside, and commit if nothing that was read has changed."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NoReturn

from keyrange.chunks.keys import only_marked
from keyrange.encoding.codec import Codec
from keyrange.errors import ConflictError, InvalidInputError
from keyrange.host.patience import Retries, reentered
from keyrange.host.threads import rest
from keyrange.instance.comparison import Moment
from keyrange.instance.enforcement import Holdings, Proposal
from keyrange.instance.engine import Engine
from keyrange.instance.fileset import apply_changes, apply_listing, tenant_tag
from keyrange.instance.leases import PULSE, is_lease, wait_out_lease, wait_while_pulsing
from keyrange.instance.validation import Validation
from keyrange.keyfile.locks import is_held_here, wait_for_holder
from keyrange.layers.loggedtable import LoggedTable, MemtableLayer
from keyrange.log.batch import DIRECTORY_ID, Batch, rows_batch
from keyrange.log.logreader import EVERYTHING
from keyrange.log.readset import ANY_TABLE, SILENT_WRITES, ReadSet
from keyrange.meta.names import (
    DEFINITION,
    DICTIONARIES,
    HISTORY,
    LAST_KEY,
    PAST_NAMES,
    RECORDS,
    SPREAD,
    STATE,
    SYSTEM,
    companion_key,
    is_hidden,
    tenant_name,
)
from keyrange.meta.rows import Identity
from keyrange.tables.accounts import Outcome, before_and_after, leeway_of
from keyrange.tables.arguments import Options
from keyrange.tables.counters import added, own_stripe
from keyrange.tables.directory import new_id, new_identity, no_such_table
from keyrange.tables.finishing.dictionaries import UNTRAINED, dictionaries_at, header_size
from keyrange.tables.finishing.finisher import Finisher
from keyrange.tables.finishing.history import drop_entries, history_end, records_entry_starts, table_entry_starts
from keyrange.tables.rules import NO_RULES, RULES, Rules
from keyrange.tables.snapshot import SnapshotScope
from keyrange.tables.snapshotcore import SnapshotCore
from keyrange.tables.table import Result, Table
from keyrange.tables.transactioncore import TransactionCore

FIRST_BACKOFF, LONGEST_BACKOFF = 0.0001, 0.05

# By table id, the key ranges that were read.
ReadBounds = dict[int, list[tuple[bytes, bytes | None]]]
Rows = Sequence[tuple[bytes, bytes | None]]


def _conflict(engine: Engine) -> ConflictError:
    engine.counts.add("conflicts")
    return ConflictError("something this transaction read has changed, so none of it was applied")


class TransactionScope(TransactionCore, SnapshotScope):
    """A snapshot with the transaction's writes on top, and a record of what it has read."""

    kind, tracks_reads = "transaction", True
    # The name of a write barrier that the caller holds, and so must not wait at.
    own_barrier: str | None = None
    # How many deletes of absent ids have stored a source version. A quota counts those as writes.
    lone_versions = 0
    is_waived = False
    # What a write of many records calls after each; see `give_way_to_writers`.
    between_records: Callable[[], None] | None = None
    # The keys of the tables that it has dropped; and the parts of its frame that the tenant's history leaves out.
    _dropped: tuple[bytes, ...] = ()
    _unrecorded: tuple[tuple[int, int], ...] = ()

    @property
    def can_create(self) -> bool:
        return True

    @property
    def was_used(self) -> bool:
        return self.has_writes or any(self._reads.values())

    @property
    def used_rows(self) -> bool:
        """Whether any row was read or written. Unlike in `was_used`, opening a table does not count."""
        return self.has_writes or any(reads for table_id, reads in self._reads.items() if table_id != DIRECTORY_ID)

    def create(self, key: bytes, identity: Identity) -> Table:
        return self.open(key, self.list_new(key, identity))

    def _create(self, key: bytes, options: Options) -> Table:
        return self.create(key, options.identity(new_id()))

    def list_new(self, key: bytes, identity: Identity) -> Identity:
        """Creates a table without opening it."""
        self.change_directory([(key, identity.encode())])
        return identity

    def drop_table(self, name: bytes) -> None:
        def drop(_: TransactionScope) -> None:
            if self.identity(key := self.prefix + name) is None:
                raise no_such_table(key)
            companions = companion_key(key, DICTIONARIES), companion_key(key, LAST_KEY)
            self.drop([key, *(each for each in companions if self.identity(each) is not None)])

        self.atomic(drop)

    def drop(self, keys: list[bytes]) -> None:
        self.change_directory([(key, None) for key in keys])
        self._dropped += (*keys,)

    def write(self, changes: Iterable[tuple[bytes, int, Rows]]) -> None:
        """Writes encoded rows, all or none, to tables given by key and id. Open handles may not see them."""
        self.write_batch(rows_batch(self.tag, changes))

    def unrecorded(self, write: Callable[[], object]) -> None:
        """Runs `write`, which changes nothing that users can read, and keeps it out of the tenant's history."""
        start = self._frame.mark()[0]
        write()
        self._unrecorded += ((start, self._frame.mark()[0]),)

    def heed_silent_writes(self) -> None:
        """For upkeep that, if it came late, would write pieces of swept rows again after their erasure."""
        self._reads[SILENT_WRITES] = []

    def write_silently(self, batch: Batch) -> None:
        """As `unrecorded`, for the transaction's only write. It conflicts only with those that heed silent writes."""
        self.heed_silent_writes()
        self._frame.silence()
        self.waive_quota()
        self.unrecorded(lambda: self.write_batch(batch))

    def give_way_to_writers(self, between_records: Callable[[], None]) -> None:
        """For a job's step: `between_records` can let other threads run, and the commit grows the log for them."""
        self.between_records, self._frame.gives_way = between_records, True

    def waive_quota(self) -> None:
        """For a step that only erases, and so must pass as a delete does. A user's transaction may do more."""
        self.is_waived = not self.is_users

    def count(self, key: bytes, table_id: int, name: bytes, first: int, second: int) -> None:
        """Adds to a counter at the commit, without reading it, so that it is no cause of conflicts."""
        if self._counts is None:
            self._counts = {}
        before = self._counts.get((key, table_id, name), (0, 0))
        self._counts[key, table_id, name] = before[0] + first, before[1] + second

    def counted(self, key: bytes, table_id: int, name: bytes) -> tuple[int, int]:
        stored, own = super().counted(key, table_id, name), (self._counts or {}).get((key, table_id, name), (0, 0))
        return stored[0] + own[0], stored[1] + own[1]

    def set_rules(self, rules: Rules) -> None:
        """Replaces the rules' table instead of writing to it: the drop makes every handle check the rules again."""
        self.drop([self.prefix + RULES])
        if rules != NO_RULES:
            self.create(self.prefix + RULES, new_identity(None, None)).put(b"", rules.encode())

    def table_keys(self) -> set[bytes]:
        keys = super().table_keys()
        if self.is_users:
            # Users see nothing of the engine's own tables, which come and go in the background, but for these markers.
            self.note_read(DIRECTORY_ID, self.prefix, self.prefix + SYSTEM)
            self.note_read(DIRECTORY_ID, self.prefix + SPREAD, self.prefix + SPREAD + PAST_NAMES)
        else:
            self.note_read(DIRECTORY_ID, self.prefix, self.prefix + PAST_NAMES)
        apply_changes(keys, self._writes.directory_changes(self.tag, EVERYTHING), self.prefix)
        return keys

    def loading(self) -> NoReturn:
        raise InvalidInputError("load() cannot be part of a transaction; use put_many()")

    def _commit_carefully(self) -> None:
        """The commit for whatever one try does not settle. It may raise ConflictError."""
        bounds = self.read_bounds()
        if not self._frame.count:
            if not self._validation(bounds).passes():
                raise _conflict(self.engine)
        elif self._creates:
            # A move conflicts with a write by dropping the tenant's tables. A new tenant has none to drop, so this
            # keeps the move out, and checks that it has not happened already.
            with self.home.stay(self.prefix):
                if self.home.engine_for(self.prefix) is not self.engine:
                    raise _conflict(self.engine)
                self._commit(bounds)
        else:
            self._commit(bounds)

    def _is_cleared(self, rules: Rules) -> bool:
        """Whether the writes are sure to get past the rules, so that the tenant's holdings need not be counted."""
        if rules.barrier is not None:
            return False
        if rules.quota is None or self.is_waived:
            return True
        # These count against the allowance, which a leeway does not cover.
        if self._creates or self.lone_versions or any(key.endswith(STATE) for key in self._frame.tables_put()):
            return False
        leeway = leeway_of(self.engine, self.prefix, rules.quota)
        return leeway is not None and leeway.clears(self._frame)

    def _over(self, stored: MemtableLayer, table_id: int) -> LoggedTable:
        return LoggedTable(self._writes, self.tag, table_id, stored.first())

    def _commit(self, bounds: ReadBounds) -> None:
        """Appends the frame, or raises ConflictError if anything within `bounds` has changed.

        Rules and counters are read at the latest position, not at the snapshot's. If they change before the append,
        only this step is repeated, not the caller's function.
        """
        mark = self._frame.mark()
        earlier: Validation | None = None
        retries = None
        while True:
            now = SnapshotScope(self.engine, self.prefix, self.tag)
            if earlier is not None or self.engine.control.last_write(self.tag) > self.position:
                # Checking now, without the write lock, also leaves only the newest frames to check under it.
                earlier = earlier or self._validation(bounds)
                if not earlier.passes():
                    raise _conflict(self.engine)
            # A comparison was made after `now`, and so calls for a newer one.
            if earlier is None or not earlier.has_compared:
                rules = now.rules()
                barrier = None if rules.barrier == self.own_barrier else rules.barrier
                if barrier is not None and any(key.startswith(rules.barred) for key in self._touched()):
                    wait_at_barrier(self.engine, self.prefix, barrier)
                elif self._append(now, rules, bounds, mark):
                    return
            retries = retries or Retries(self.engine.folder.patience, "committing")
            retries.count()

    def _validation(self, bounds: ReadBounds) -> Validation:
        return self.engine.validation(ReadSet([self.tag], self.position, bounds), self.fileset, self._as_read)

    def _as_read(self, moment: Moment, key: bytes, identity: Identity) -> Callable[[bytes], bytes | None] | None:
        """Deleting a row that had expired, or compressing one anew, changes nothing that a user's transaction read."""
        if not self.is_users or (identity.ttl is None and not identity.compress):
            return None
        expiry_in, header = Codec(0, identity.value_kind).expiry_in, header_size(identity)
        dictionaries = dictionaries_at(moment.fileset, key, self.tag, moment.offset) if identity.compress else None

        def read(stored: bytes) -> bytes | None:
            if (expiry := expiry_in(stored)) is not None and expiry <= self.clock:
                return None
            return stored if dictionaries is None else stored[:header] + dictionaries.expanded(stored[header:])

        return read

    def _append(self, now: SnapshotScope, rules: Rules, bounds: ReadBounds, mark: tuple[int, int]) -> bool:
        """One attempt to commit. Returns False if something that was read has changed since `now`."""
        # What the commit itself reads at `now`: the rules, counters' stripes, and sizes for a quota.
        late: ReadBounds = {DIRECTORY_ID: [(self.prefix + RULES, self.prefix + RULES + b"\0")]}
        self._frame.rewind(mark)
        self._add_counts(now, late)
        refund = self._admit(now, rules, late)
        reads = bounds | {table: more + bounds.get(table, []) for table, more in late.items()}
        if self.engine.commit(self._finished(now, rules), ReadSet([self.tag], now.position, reads), now.fileset):
            return True
        refund()
        return False

    def _finished(self, now: SnapshotCore, rules: Rules) -> Batch:
        """The frame as it is appended: compressed and recorded by the dictionaries and the history that `now` has."""
        dropped = self._dropped
        is_recorded = rules.history is not None and self.prefix + HISTORY not in dropped
        if not (is_recorded or self._compresses):
            return self._frame
        finisher, drops = Finisher(), drop_entries(dropped) if dropped else b""
        has_changes = bool(drops)
        for table_id, key in self._frame.tables_written().items():
            if key.endswith(RECORDS):
                if not is_recorded or (dropped and self._standing(key, table_id) is None):
                    continue
                finisher.record(table_id, *records_entry_starts(key, self._definition_of(key)))
            elif is_hidden(key) or (identity := self._standing(key, table_id)) is None:
                continue
            else:
                if identity.compress and self._compresses:
                    stored = None if key in dropped else dictionaries_at(now.fileset, key, self.tag, now.offset)
                    finisher.compress(table_id, identity.ttl is not None, stored or UNTRAINED.dictionaries(key))
                finisher.record(table_id, *table_entry_starts(key, identity))
            has_changes = True
        if is_recorded and has_changes:
            end = history_end(self.engine, now.fileset, self.prefix, self.tag, now.position)
            if end is not None:
                finisher.record_in(self.prefix + HISTORY, end.identity.id, end.stamp, drops, self._unrecorded)
        return finisher.finish(self._frame)

    def _standing(self, key: bytes, table_id: int) -> Identity | None:
        """None if the table has been dropped since it was written to."""
        identity = self.identity(key)
        return identity if identity is not None and identity.id == table_id else None

    def _definition_of(self, records: bytes) -> bytes:
        if self.last_definition is not None and self.last_definition[0] == records:
            return self.last_definition[1]
        identity = self.identity(state := records.removesuffix(RECORDS) + STATE)
        return b"" if identity is None else self.layer(state, identity.id).get(DEFINITION) or b""

    def _touched(self) -> list[bytes]:
        written = [key for _, _, key in self._writes.tables() if key]
        return written + list(self._writes.directory_changes(self.tag, EVERYTHING))

    def _add_counts(self, now: SnapshotScope, late: ReadBounds) -> None:
        for (key, table_id, name), (first, second) in (self._counts or {}).items():
            stripe = own_stripe(name)
            late.setdefault(table_id, []).append((stripe, stripe + b"\0"))
            total = added(now.layer(key, table_id).get(stripe), first, second)
            self._frame.extend(rows_batch(self.tag, [(key, table_id, [(stripe, total)])]))

    def _admit(self, now: SnapshotScope, rules: Rules, late: ReadBounds) -> Callable[[], object]:
        """Raises if the quota forbids the writes. Otherwise returns what gives their rate back if the append fails."""
        if rules.quota is None or self.engine.enforcer is None or self.is_waived:
            return lambda: None
        listed = self._writes.directory_changes(self.tag, EVERYTHING)
        written = [(key, self._writes.puts(tag, table)[0]) for tag, table, key in self._writes.tables() if key]
        # A table that was dropped and made anew has two memtables.
        puts = {key: 0 for key, identity in listed.items() if identity}
        puts |= {key: count for key, count in sorted(written) if count}
        for key in only_marked(self._frame) - listed.keys():
            puts.pop(key, None)

        def outcomes() -> Iterator[Outcome]:
            for key in {key for key, _ in written}.union(listed):
                new = apply_listing(now.identity(key), listed.get(key))
                if new is None:
                    yield key, None, 0
                else:
                    yield key, self._over(now.layer(key, new.id), new.id).at(EVERYTHING), now.clock_for(new)

        def holdings() -> tuple[Holdings, Holdings]:
            late[ANY_TABLE] = [(b"", None)]
            return before_and_after(now, outcomes())

        return self.engine.enforcer.admit_write(self.prefix, rules.quota, Proposal(puts, self.lone_versions, holdings))


def transact(
    begin: Callable[[], TransactionScope], function: Callable[[TransactionScope], Result], attempts: int | None = None
) -> Result:
    """Runs `function` until it commits: at most `attempts` times, or for None until the store's patience ends."""
    attempt, retries = 0, None
    while True:
        attempt += 1
        scope = begin()
        try:
            return scope.run(function)
        except ConflictError:
            if attempt == attempts:
                raise
        if attempts is None:
            retries = retries or Retries(scope.engine.folder.patience, "a write")
            retries.count()
        back_off(attempt)


def back_off(losses: int) -> None:
    # From the kernel, because forked workers would draw the same pseudo-random waits.
    jitter = os.urandom(1)[0] / 255
    rest(jitter * min(LONGEST_BACKOFF, FIRST_BACKOFF * 2 ** min(losses, 20)))


def transact_in(engine: Engine, prefix: bytes, function: Callable[[TransactionScope], Result]) -> Result:
    """As `transact`, on this very engine, even if the shard map places the tenant on another."""
    return transact(lambda: TransactionScope(engine, prefix, tenant_tag(prefix), engine), function)


def take_down_barrier(engine: Engine, prefix: bytes, name: str) -> None:
    def take_down(scope: TransactionScope) -> None:
        scope.own_barrier = name
        if (rules := scope.rules()).barrier == name:
            scope.set_rules(rules._replace(barrier=None, barred=()))

    transact_in(engine, prefix, take_down)


def wait_at_barrier(engine: Engine, prefix: bytes, name: str) -> None:
    """Waits until the barrier's holder has finished or died, or its lease or pulse has ended, and takes it down."""
    if is_lease(name):
        wait_out_lease(engine.folder, name)
    elif is_held_here(engine.folder, name):
        raise reentered(f"the data of tenant {tenant_name(prefix)!r} that is being loaded or moved")
    elif name.startswith(PULSE):
        wait_while_pulsing(engine.folder, name)
    else:
        wait_for_holder(engine.folder, os.path.basename(name))
    take_down_barrier(engine, prefix, name)
