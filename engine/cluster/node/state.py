"""A replica's store, and applying each message of the shard's stream to it exactly once."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import Any

from xxhash import xxh3_64_intdigest

from keyrange.checks import from_later_release
from keyrange.cluster.node.operation import known, known_header, known_items
from keyrange.cluster.node.reads import READS
from keyrange.cluster.node.writes import REPEATABLE, WRITES, IncomingWrite
from keyrange.cluster.protocol import (
    DISCARD,
    END,
    FIRST_FORMAT,
    OK,
    PIECE,
    REFUSED,
    STAMP,
    Message,
    Reply,
    format_of_message,
    pack_error,
    packed_result,
)
from keyrange.encoding.expiry import fix_clock
from keyrange.errors import ClosedError, CorruptionError, InvalidInputError
from keyrange.instance.engine import open_engine
from keyrange.instance.settings import Settings
from keyrange.meta.names import STORE_PREFIX, SYSTEM
from keyrange.records import wire
from keyrange.store import Store
from keyrange.tables.directory import new_identity
from keyrange.tables.live import LiveScope
from keyrange.tables.transaction import TransactionScope
from keyrange.tenancy.enforcer import TenantEnforcer

# Faults of this machine, not outcomes of the message. Another replica may apply it, so this one must try again.
FAULTS = OSError, MemoryError, ImportError, CorruptionError, ClosedError
# Hidden tables: the last sequence, of the store and of each tenant; and the pieces of writes not yet complete.
APPLIED, PIECES = SYSTEM + b"applied", SYSTEM + b"pieces"
# The pieces of a write are discarded once it is this much older than one that is beginning.
ABANDONED_SECONDS = 24 * 3600
# Of the operations that run in a transaction, those that can leave a tenant without any table.
REMOVING = "drop_table", "drop_collection", "unmark_spread", "set_quota"


@contextmanager
def _clock_at(now: int) -> Iterator[None]:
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
    counting those would give the replicas different clocks.
    """

    def __init__(self, folder: str, salt: str) -> None:
        # The stream is the durable copy. What power loss takes from here is applied again.
        self._engine, self._salt = open_engine(folder, Settings(sync=False), create=True), salt
        self.clock = 0
        # No message that is still to come has an earlier time, so none can miss a row that has expired by this one.
        self.store = Store(self._engine, run_jobs=False, tending_clock=lambda: max(1, self.clock))
        assert isinstance(self._engine.enforcer, TenantEnforcer)
        self._enforcer = self._engine.enforcer
        try:
            own = self._scope(STORE_PREFIX)
            self._progress = own.table(APPLIED, "bytes", "msgpack", True)
            self._pieces = own.table(PIECES, "bytes", "bytes", True)
            sequence, finished, *clock = self._progress.get(b"", [0, True])
        except BaseException:
            self.store.close()
            raise
        self.applied: int = sequence if finished else sequence - 1
        self._begun, self.clock = sequence, max(clock, default=0)

    def _scope(self, prefix: bytes) -> LiveScope:
        return LiveScope(self._engine, prefix)

    def read(self, operation: str, prefix: bytes, arguments: list[Any], now: int = 0) -> Iterator[bytes]:
        """Rows are gone that have expired by `now`, or by the last message's time if that is later."""
        with _clock_at(max(now, self.clock)):
            snapshot = self._scope(prefix).snapshot()
        return packed_result(known(READS, operation, arguments).run(snapshot, *arguments))

    def apply(self, stored: bytes, timestamp: int = 0) -> Reply | None:
        """Applies the next message, which the stream has stored at `timestamp`, and returns its outcome.

        Returns None if the message was begun once before, since the outcome of that first attempt may have been
        different.
        """
        sequence = self.applied + 1
        in_doubt, self._begun = sequence == self._begun, sequence
        clock = max(self.clock, timestamp) if self.clock or format_of_message(stored) > FIRST_FORMAT else 0
        self._progress.put(b"", [sequence, False, clock])
        # Tending learns of the time only now, so that no crash or checkpoint keeps its deletes without the note.
        self.clock = clock
        message = None
        try:
            message = Message.decode(stored)
            with _clock_at(clock):
                outcome = Reply(OK, sequence, wire.pack(self._take(sequence, message)))
        except FAULTS:
            raise
        except Exception as refusal:
            outcome = Reply(REFUSED, sequence, pack_error(refusal))
        if message is not None and message.kind != PIECE and message.pieces:
            self._pieces.delete_range(prefix=message.write)
        self._progress.put(b"", [sequence, True, clock])
        self.applied = sequence
        return None if in_doubt else outcome

    def _take(self, sequence: int, message: Message) -> Any:
        if message.kind not in (END, PIECE, DISCARD):
            raise from_later_release(f"the kind of message {message.kind}")
        if message.kind == PIECE:
            if message.pieces == 0:
                self._discard_abandoned(message.write)
            self._pieces.put(message.write + message.pieces.to_bytes(4), message.data)
        return self._write(sequence, message) if message.kind == END else None

    def _assembled(self, end: Message) -> Iterator[Any]:
        if not end.pieces:
            return wire.unpack_each([end.data])
        if self._pieces.count(prefix=end.write) != end.pieces:
            raise InvalidInputError("the start of this write was discarded, being a day old; nothing was changed")
        return wire.unpack_each(chain((piece for _, piece in self._pieces.scan(prefix=end.write)), [end.data]))

    def _discard_abandoned(self, write: bytes) -> None:
        oldest = max(0, int.from_bytes(write[:STAMP]) - ABANDONED_SECONDS).to_bytes(STAMP)
        if self._pieces.count(stop=oldest):
            self._pieces.delete_range(stop=oldest)

    def _write(self, sequence: int, end: Message) -> Any:
        values = self._assembled(end)
        name, prefix, *arguments = known_header(end, values)
        operation = known(WRITES, name, arguments)
        # The id of anything that the write creates must be the same on every replica, so it is not random.
        scope, new_id = self._scope(prefix), xxh3_64_intdigest(f"{self._salt} {sequence}".encode()) | 1
        # Nodes of version 0.1.0 may be applying this write too, if its client is that old, and must come to the same.
        self._enforcer.holds_to_allowance = end.is_checked
        items = known_items(operation, name, values)
        is_streamed = name in REPEATABLE and operation.takes_items
        write = IncomingWrite(new_id, items if is_streamed else list(items), not end.is_checked)
        if name in REPEATABLE:
            return operation.run(scope, write, *arguments)
        return scope.atomic(partial(_once, sequence, name, lambda inside: operation.run(inside, write, *arguments)))


def _once(sequence: int, operation: str, change: Callable[[TransactionScope], Any], scope: TransactionScope) -> Any:
    """Runs `change` and records `sequence` in the same transaction, unless the tenant has that message already."""
    key = scope.prefix + APPLIED
    note = scope.find(key)
    if note is not None and note[b""] >= sequence:
        return None
    result = change(scope)
    if operation in REMOVING and scope.table_keys() <= {key}:
        # The note alone would keep an empty tenant in existence. It is not needed: a repeat finds nothing to remove.
        scope.drop([key])
    else:
        (scope.create(key, new_identity(0, 1)) if note is None else note).put(b"", sequence)
    return result
