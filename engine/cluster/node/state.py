"""A replica's store, and applying each message of the shard's stream to it exactly once."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

from xxhash import xxh3_64_intdigest

from keyrange.checks import from_later_release
from keyrange.cluster.node.notes import StreamNotes, StreamProgress, remembered_until
from keyrange.cluster.node.operations.listing import READS, WRITES
from keyrange.cluster.node.operations.operation import IncomingWrite, Operation, known, known_header, known_items
from keyrange.cluster.node.writerates import WriteRates
from keyrange.cluster.protocol import (
    DISCARD,
    END,
    FIRST_FORMAT,
    LATE,
    MARK,
    MILLION,
    OK,
    PIECE,
    REFUSED,
    STAMP,
    WRITE_ID,
    Addressee,
    Message,
    Reply,
    format_of_message,
    packed_result,
    prefix_in,
)
from keyrange.cluster.rates import Buckets
from keyrange.cluster.refusals import pack_error
from keyrange.encoding.expiry import fix_clock
from keyrange.errors import ClosedError, ConflictError, CorruptionError, Error, InvalidInputError, UnavailableError
from keyrange.instance.engine import open_engine
from keyrange.instance.fileset import FileSet
from keyrange.instance.settings import Settings
from keyrange.meta.generation import Pin
from keyrange.meta.names import APPLIED, STORE_PREFIX, SYSTEM, is_tenant
from keyrange.records import wire
from keyrange.store import Store
from keyrange.tables.directory import new_identity
from keyrange.tables.live import LiveScope
from keyrange.tables.snapshot import SnapshotScope
from keyrange.tables.transaction import TransactionScope
from keyrange.tenancy import access
from keyrange.tenancy.enforcer import TenantEnforcer

# Faults of this machine, not outcomes of the message. Another replica may apply it, so this one must try again.
FAULTS = OSError, MemoryError, ImportError, CorruptionError, ClosedError
# The hidden table of the pieces of writes that are not yet complete.
PIECES = SYSTEM + b"pieces"
# The pieces of a write are discarded once it is this much older than one that is beginning.
ABANDONED_SECONDS = 24 * 3600
DISCARDED = "the start of this write was discarded, being a day old or for lack of room in NATS; nothing was changed"
# A message that takes this much of its thread's time may be more than another replica can apply. One that fails only
# after the second number of seconds cannot have passed for cheap on any other. See verdicts.py.
COSTLY_SECONDS, HEAVY_SECONDS = 0.02, 0.05
# A result of this size counts as costly too, since copying it is quick only into memory that has been used before.
COSTLY_BYTES = 1 << 20
# What `_once` gives for a message that the tenant has already.
REPEATED = object()


class DivergedError(Error):
    """The replica may have some of a write that the others have given up."""


class PinnedState(NamedTuple):
    """The whole store as of the message `applied`. `files` is what `maintenance.backup` and `Backups` copy."""

    applied: int
    clock: int
    files: tuple[FileSet, int, Pin]


@contextmanager
def clock_at(now: int) -> Iterator[None]:
    fix_clock(now)
    try:
        yield
    finally:
        fix_clock(0)


class State:
    """One thread applies messages, and any may read.

    A batch can write to only one tenant, so it records its message's sequence in a table of that tenant. The store's
    own note of the sequence is written before and after, and names the only message that a crash can have left in
    doubt.

    `clock` is the latest timestamp of the messages so far, in microseconds, and is stored with that note. It stands in
    for this machine's clock. It is 0 until the first message of a format above the first, before which no table has a
    ttl. Each replica may have applied any number of the earlier ones under version 0.1.0, which kept no time, so
    counting those would give the replicas different clocks. For the same reason, duplicates are dropped only from then.

    `attempts` counts those at the next message that have run out of memory or ended with the process. The message
    `is_heavy` if one has run out only after much work, or two have ended with the process. Running out at once may say
    more of the machine than of the message.
    """

    def __init__(self, folder: str, salt: str, rates: Buckets | None = None) -> None:
        """`rates` has the buckets of searches. By default they are this replica's alone."""
        # The stream is the durable copy. What power loss takes from here is applied again.
        self.engine, self._salt = open_engine(folder, Settings(sync=False), create=True), salt
        # Finishing a change of columns is left to the stream, or the replicas would each do it at another sequence.
        self.engine.resumes_changes = False
        self.clock = 0
        # No message that is still to come has an earlier time, so none can miss a row that has expired by this one.
        self.store = Store(self.engine, run_jobs=False, tending_clock=lambda: max(1, self.clock))
        assert isinstance(self.engine.enforcer, TenantEnforcer)
        self._enforcer = self.engine.enforcer
        try:
            self.notes = StreamNotes(own := self.scope(STORE_PREFIX))
            self._pieces = own.table(PIECES, "bytes", "bytes", True)
            self._enforcer.write_rates = self._write_rates = WriteRates(own)
            self._enforcer.search_rates = rates or Buckets()
            begun, finished, self.clock, attempts, _ = self.notes.progress()
        except BaseException:
            self.store.close()
            raise
        self.applied, self.attempts = (begun, 0) if finished else (begun - 1, attempts)
        # Whether the store may have some of the next message, without a way to read it as it was before.
        self.is_in_doubt, self.is_heavy = not finished, self.attempts >= 2
        # The tenant that the message under way is for, as it was before that.
        self._before: SnapshotScope | None = None
        # The first is held for the whole of an attempt; the second only to move `applied` and `_before` together.
        self._attempting, self._moving = threading.Lock(), threading.Lock()

    def scope(self, prefix: bytes) -> LiveScope:
        return LiveScope(self.engine, prefix)

    def snapshot(self, prefix: bytes, now: int = 0) -> tuple[int, SnapshotScope]:
        """A sequence, and the tenant exactly as of that one, so never with a part of the message under way.

        Rows are gone that have expired by `now`, or by the last message's time if that is later.
        """
        with self._moving, clock_at(max(now, self.clock)):
            snapshot, before = self.scope(prefix).snapshot(), self._before
            is_changing = before is not None and before.prefix == prefix and not before.is_current()
            return self.applied, before if before is not None and is_changing else snapshot

    def tenant_prefixes(self) -> tuple[int, set[bytes]]:
        """A sequence, and the tenants that exist as of that one."""
        with self._moving:
            prefixes, before = self.engine.tenant_prefixes(), self._before
            if before is not None and before.prefix in prefixes and not before.table_keys():
                prefixes.remove(before.prefix)
            elif before is not None and is_tenant(before.prefix) and before.table_keys():
                prefixes.add(before.prefix)
            return self.applied, prefixes

    def read(
        self, name: str, addressee: Addressee, arguments: list[Any], now: int = 0, seconds: float | None = None
    ) -> Iterator[bytes]:
        """The packed answer, which is as of `applied` at the latest. A search is stopped after `seconds`."""
        operation, snapshot = known(READS, name, arguments), self.snapshot(prefix_in(addressee), now)[1]
        _require_permit(snapshot, addressee, max(now, self.clock), to_write=False)
        limit = {"seconds": seconds} if operation.is_timed else {}
        return packed_result(operation.run(snapshot, *arguments, **limit))

    def pin(self) -> PinnedState:
        """The store between two messages. It waits for the one under way, and holds the next up for a moment only."""
        with self._attempting:
            if self._has_some_of_next():
                raise UnavailableError(f"message {self.applied + 1} has been applied only in part")
            return PinnedState(self.applied, self.clock, self.engine.follower.pinned(b""))

    def _has_some_of_next(self) -> bool:
        return self.is_in_doubt or (self._before is not None and not self._before.is_current())

    def apply(self, stored: bytes, timestamp: int = 0, confirm: Callable[[int], None] | None = None) -> Reply | None:
        """Applies the next message, which the stream has stored at `timestamp`, and returns its outcome.

        Returns None if that is unknown, since an earlier attempt may have had another. `confirm` is called with the
        sequence of a costly message before anyone can see its effect, and may raise.
        """
        with self._attempting:
            progress, started = self._begin(stored, timestamp), time.thread_time()
            try:
                message, outcome = self._attempt(progress, stored)
                is_large = isinstance(outcome, Reply) and len(outcome.data) > COSTLY_BYTES
                if confirm is not None and (is_large or time.thread_time() - started > COSTLY_SECONDS):
                    confirm(progress.sequence)
                return self._finish(progress, message, outcome)
            except Exception as fault:
                if isinstance(fault, MemoryError):
                    self.is_heavy |= time.thread_time() - started > HEAVY_SECONDS
                else:
                    self.attempts = 0
                if not (self.attempts and self.is_heavy):
                    # After a restart, the attempts in the note are taken for crashes.
                    with suppress(Error):
                        self.notes.note(progress._replace(attempts=0))
                raise

    def give_up(self, stored: bytes, timestamp: int, reason: Error) -> None:
        """Refuses the next message without trying it."""
        with self._attempting:
            if self._has_some_of_next():
                raise DivergedError(f"message {self.applied + 1} was given up, and may have been applied in part")
            progress = self._begin(stored, timestamp)
            self._write_rates.cancel(progress.sequence)
            self._finish(progress, Message.decode(stored), Reply(REFUSED, progress.sequence, pack_error(reason)))

    def _begin(self, stored: bytes, timestamp: int) -> StreamProgress:
        clock = max(self.clock, timestamp) if self.clock or format_of_message(stored) > FIRST_FORMAT else 0
        self.notes.note(progress := StreamProgress(self.applied + 1, False, clock, self.attempts + 1, timestamp))
        # Tending learns of the time only now, so that no crash or checkpoint keeps its deletes without the note.
        self.clock, self.attempts = clock, progress.attempts
        return progress

    def _attempt(self, progress: StreamProgress, stored: bytes) -> tuple[Message | None, Reply | int | None]:
        """The message, unless it is unreadable; and its outcome, or the sequence of an earlier copy, or None."""
        sequence, message, may_be_repeated = progress.sequence, None, self._has_some_of_next()
        try:
            message = Message.decode(stored)
            if message.kind != END:
                self._take_other(message)
                return message, Reply(OK, sequence, wire.pack(None))
            if 0 < message.deadline < self.clock:
                return message, Reply(LATE, sequence)
            if self._is_remembered(message) and (earlier := self.notes.earlier_copy(message)) is not None:
                return message, earlier
            with clock_at(self.clock), self._write_rates.charging(sequence, self.clock):
                operation, run = self._prepare(sequence, message)
                # A second run of any other finds nothing of the first, or is seen to be a repeat.
                is_unknown = may_be_repeated and (operation.is_repeatable or operation.removes)
                outcome = self._outcome(sequence, operation, run)
            return message, None if is_unknown else outcome
        except (*FAULTS, UnavailableError):
            raise
        except Exception as refusal:
            return message, Reply(REFUSED, sequence, pack_error(refusal))

    def _is_remembered(self, end: Message) -> bool:
        return 0 < self.clock <= remembered_until(end)

    def _outcome(self, sequence: int, operation: Operation, run: Callable[[], Any]) -> Reply | None:
        try:
            result = run()
        except (*FAULTS, UnavailableError):
            raise
        except Exception as refusal:
            if isinstance(refusal, ConflictError) and operation.is_streamed:
                # A load gives way to this replica's own upkeep if the process stands still for a while.
                raise UnavailableError(str(refusal)) from None
            return Reply(REFUSED, sequence, pack_error(refusal))
        return None if result is REPEATED else Reply(OK, sequence, wire.pack(result))

    def _finish(self, progress: StreamProgress, message: Message | None, outcome: Reply | int | None) -> Reply | None:
        end = message if message is not None and message.kind == END else None
        # A late write keeps its pieces, since its client may end it again.
        is_late = isinstance(outcome, Reply) and outcome.status == LATE
        is_new = end is not None and not isinstance(outcome, int) and self._is_remembered(end)
        self.notes.finish(progress._replace(finished=True), end if is_new else None, outcome if end else None)
        with self._moving:
            self.applied, self._before, self.attempts = progress.sequence, None, 0
            self.is_in_doubt = self.is_heavy = False
        # Only now, since another attempt would need them. If a crash comes between, they go when they are a day old.
        if message is not None and message.kind != PIECE and message.pieces and not is_late:
            self._pieces.delete_range(prefix=message.write)
        if not isinstance(outcome, int):
            return outcome
        earlier = self.notes.outcome(outcome)
        return None if earlier is None else Reply(earlier[0], progress.sequence, b"".join(earlier[1]))

    def _take_other(self, message: Message) -> None:
        if message.kind not in (PIECE, DISCARD, MARK):
            raise from_later_release(f"the kind of message {message.kind}")
        if message.kind == MARK:
            self._discard_abandoned(self.clock)
        elif message.kind == PIECE:
            if message.pieces == 0:
                self._discard_abandoned(min(message.began, self.clock or message.began))
            self._pieces.put(message.write + message.pieces.to_bytes(4), message.data)

    def unfinished_writes(self) -> dict[bytes, int]:
        """By their ids, how many pieces have come of the writes that have not ended."""
        return Counter(key[:WRITE_ID] for key in self._pieces)

    def _assembled(self, end: Message) -> Iterator[Any]:
        if not end.pieces:
            return wire.unpack_each([end.data])
        if self._pieces.count(prefix=end.write) != end.pieces:
            raise InvalidInputError(DISCARDED)
        return wire.unpack_each(chain((piece for _, piece in self._pieces.scan(prefix=end.write)), [end.data]))

    def _discard_abandoned(self, now: int) -> None:
        oldest = max(0, now // MILLION - ABANDONED_SECONDS).to_bytes(STAMP)
        if self._pieces.count(stop=oldest):
            self._pieces.delete_range(stop=oldest)

    def _prepare(self, sequence: int, end: Message) -> tuple[Operation, Callable[[], Any]]:
        """Reads a write. Returns its operation, and the call that applies it."""
        values = self._assembled(end)
        name, addressee, *arguments = known_header(end, values)
        operation, scope = known(WRITES, name, arguments), self.scope(prefix_in(addressee))
        with self._moving:
            self._before = self._before or scope.snapshot()
        _require_permit(self._before, addressee, self.clock, to_write=True)
        # The id of anything that the write creates must be the same on every replica, so it is not random.
        new_id = xxh3_64_intdigest(f"{self._salt} {sequence}".encode()) | 1
        # Nodes of version 0.1.0 may be applying this write too, if its client is that old, and must come to the same.
        self._enforcer.holds_to_allowance = end.is_checked
        items = known_items(operation, name, values)
        write = IncomingWrite(new_id, items if operation.is_streamed else list(items), not end.is_checked, sequence)
        if operation.is_repeatable:
            return operation, partial(operation.run, scope, write, *arguments)
        return operation, partial(scope.atomic, partial(_once, operation, write, arguments))


def _require_permit(tenant: SnapshotScope, addressee: Addressee, now: int, *, to_write: bool) -> None:
    """Raises unless the access key that a call comes with, if any, allows it at the shard's time `now`."""
    if isinstance(addressee, bytes):
        return
    _, permit, *more = addressee
    if more:
        raise from_later_release("this way of naming a caller")
    if permit is not None:
        access.require_valid(tenant, permit, now / MILLION, to_write=to_write)


def _once(operation: Operation, write: IncomingWrite, arguments: list[Any], scope: TransactionScope) -> Any:
    """Runs a write and records its sequence in the same transaction, unless the tenant has that message already."""
    key = scope.prefix + APPLIED
    note = scope.find(key)
    if note is not None and note[b""] >= write.sequence:
        return REPEATED
    result = operation.run(scope, write, *arguments)
    if operation.removes and scope.table_keys() <= {key}:
        # The note alone would keep an empty tenant in existence. It is not needed: a repeat finds nothing to remove.
        scope.drop([key])
    else:
        (scope.create(key, new_identity(0, 1)) if note is None else note).put(b"", write.sequence)
    return result
