"""One copy of one shard: it follows the stream, and once it has caught up it answers clients."""

import gc
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

from keyrange.cluster.appending import Appender
from keyrange.cluster.link import Link
from keyrange.cluster.node.answers import Answers
from keyrange.cluster.node.desk import Desk
from keyrange.cluster.node.feed import Feed, LostWritesError, Stamped, TrimmedError
from keyrange.cluster.node.losses import forget_loss, loss_noted_at, note_loss
from keyrange.cluster.node.state import DivergedError, State
from keyrange.cluster.node.storage.checkpoints import Checkpoints
from keyrange.cluster.node.verdicts import Verdicts
from keyrange.cluster.protocol import FORMAT, REFUSED, Addressee, Reply, data_of_mark
from keyrange.cluster.rates import SEARCHES, SharedRates
from keyrange.cluster.refusals import unpack_error
from keyrange.cluster.registry import Registry
from keyrange.cluster.replicastatus import CATCHING_UP, SERVING, STARTING
from keyrange.errors import (
    ClosedError,
    CorruptionError,
    Error,
    InvalidInputError,
    NotFoundError,
    StorageError,
    UnavailableError,
)
from keyrange.instance.background import logger
from keyrange.meta.names import SHARD
from keyrange.records import wire

# A replica starts serving within this many messages of the end, since a busy stream is always a few ahead.
NEARLY = 8
RETRY_SECONDS = 1
# A replica votes against a write after this many attempts. While no verdict lets it go on, it makes others after
# pauses that double from the first number of seconds to the second; for a heavy write they start there.
ATTEMPTS, FIRST_PAUSE, LONGEST_PAUSE = 2, 2, 60
# For this many seconds a verdict is expected, and writes that wait behind the message are told to go on waiting.
VERDICT_SECONDS = 30
REBUILD = "stop its nodes and run `engine rebuild`"
TOO_LARGE = "this write needs more memory than the cluster's nodes have, so nothing was changed; split it"


class Premises(NamedTuple):
    """What a node's replicas share. `on_mark` is called between two messages, with the data of each MARK."""

    link: Link
    registry: Registry
    answers: Answers
    node: str
    folder: str
    cluster_id: str
    on_mark: Callable[["Replica", State, bytes], None]


class Replica:
    """While `objection` is set, it goes on following but answers no client, and gives that as its status."""

    def __init__(self, premises: Premises, shard: int) -> None:
        link, self._premises, self.shard = premises.link, premises, shard
        self.folder = f"{premises.folder}/{SHARD}{shard:03}"
        self.checkpoints = Checkpoints(link, premises.registry, shard, premises.folder, premises.node)
        self.verdicts = Verdicts(link, premises.registry, shard, premises.node)
        self._status, self._damaged = STARTING, False
        self.state: State | None = None
        self.feed = Feed(link, shard)
        self._rates = SharedRates(link, shard, SEARCHES, hears_all=True)
        self.desk = Desk(link, shard, self.feed, premises.answers, self.report)
        self.appender = Appender(link, shard, self._now)
        # The monotonic times of the last attempt at a message that failed, and of the first.
        self._failed_at = self._failing_since = time.monotonic()
        self._is_serving = False
        self._advanced, self._stopping = threading.Condition(), threading.Event()
        self._follower = threading.Thread(target=self._keep_following, name=f"keyrange follower {shard}", daemon=True)
        self._follower.start()

    @property
    def objection(self) -> str | None:
        return self.desk.objection

    @objection.setter
    def objection(self, reason: str | None) -> None:
        self.desk.objection = reason

    @property
    def is_following(self) -> bool:
        return self._follower.is_alive()

    @property
    def may_outrun_nats(self) -> bool:
        """Whether it has writes that NATS has lost, or is yet to find out. The map may then be an earlier one too."""
        is_unchecked = self._status in (STARTING, CATCHING_UP) and not self.feed.is_checked
        return is_unchecked or bool(loss_noted_at(self.folder))

    @property
    def status(self) -> str:
        if self.feed.is_lost:
            return f"failing: NATS has lost the shard's stream; {REBUILD}"
        return self.objection or self._status

    def _keep_following(self) -> None:
        while not self._stopping.is_set():
            try:
                if self._damaged:
                    self._status = STARTING
                    logger().warning("shard %d restores itself from the other copies", self.shard)
                    self.checkpoints.restore(self.folder)
                    self._damaged = False
                self.state = State(self.folder, f"{self._premises.cluster_id} {self.shard}", self._rates)
                self._follow(self.state)
            except Exception as error:
                again, self._status = self._damaged, f"failing: {error or type(error).__name__}"
                self._damaged |= isinstance(error, CorruptionError | TrimmedError | DivergedError)
                if not self._stopping.is_set():
                    logger().warning("shard %d: %s", self.shard, error)
                self._withdraw()
                self._stopping.wait(RETRY_SECONDS if again or not self._damaged else 0)
            self._withdraw()

    def _follow(self, state: State) -> None:
        # A failure stays the status until the replica has got past it.
        self._status = CATCHING_UP if self._status == STARTING else self._status
        self.feed.doubt()
        self.verdicts.refresh()
        if not state.clock:
            # A node of version 0.1.0 may have acknowledged these writes without confirming any.
            self.verdicts.cover(state.applied)
        while not (self._stopping.is_set() or self._damaged):
            if not self._is_stream_sound(state):
                continue
            self._open_or_shut(state)
            if (message := self.feed.take(state.applied + 1)) is not None and self.feed.is_checked:
                self._advance(state, message)
            state.notes.tidy(state.applied, state.clock)

    def _is_stream_sound(self, state: State) -> bool:
        """False while that cannot be told. Reads go on meanwhile."""
        if not self.feed.is_checked:
            begun = state.notes.progress()
            try:
                self._premises.registry.require_own()
                self.feed.check(begun.sequence, begun.timestamp, loss_noted_at(self.folder))
                forget_loss(self.folder)
            except LostWritesError as loss:
                note_loss(self.folder, loss.found_at)
                raise StorageError(f"{loss}: NATS lost writes; {REBUILD}") from None
            except (UnavailableError, NotFoundError):
                # A server that has only just started may not know the cluster yet.
                self._stopping.wait(RETRY_SECONDS / 4)
                return False
        return True

    def _open_or_shut(self, state: State) -> None:
        if self._is_serving:
            if self.objection is not None:
                self._is_serving = False
                self.desk.shut()
        elif (last := self.feed.last) is not None:
            is_near = state.applied >= last or state.applied >= last - NEARLY > 0
            if is_near and not state.is_in_doubt and self.objection is None:
                self.desk.open(state)
                self._is_serving, self._status = True, SERVING

    def _advance(self, state: State, message: Stamped) -> None:
        sequence = state.applied + 1
        self.desk.is_applying = state.attempts < ATTEMPTS
        try:
            if self.verdicts.is_given_up(sequence):
                state.give_up(*message, InvalidInputError(TOO_LARGE))
                logger().warning("shard %d has given up message %d, for lack of memory", self.shard, sequence)
            elif state.attempts >= ATTEMPTS and time.monotonic() < self._next_attempt(state):
                return self._await_verdict(state)
            else:
                state.apply(*message, self._confirm)
        except MemoryError:
            self._failed_at = time.monotonic()
            if state.attempts <= 1:
                self._failing_since = self._failed_at
        finally:
            self.desk.is_applying = False
        if state.applied < sequence:
            # The frames of the failed attempt hold what it has allocated, and may refer to each other.
            gc.collect()
            return logger().warning("shard %d: message %d needs more memory than there is", self.shard, sequence)
        self._status = SERVING if self._is_serving else CATCHING_UP
        self.desk.note_progress(sequence)
        with self._advanced:
            self._advanced.notify_all()
        if (data := data_of_mark(message.data)) is not None:
            self._premises.on_mark(self, state, data)
        return None

    def _next_attempt(self, state: State) -> float:
        pause = LONGEST_PAUSE if state.is_heavy else FIRST_PAUSE * 2 ** min(state.attempts - ATTEMPTS, 10)
        return self._failed_at + min(float(pause), LONGEST_PAUSE)

    def _confirm(self, sequence: int) -> None:
        """It waits for NATS, while reads go on as of the message before."""
        while True:
            try:
                return self.verdicts.confirm(sequence)
            except (UnavailableError, StorageError):
                self.desk.is_applying = False
                if self._stopping.wait(RETRY_SECONDS):
                    raise

    def _await_verdict(self, state: State) -> None:
        """For a message that this replica has failed to apply."""
        sequence = state.applied + 1
        self._status = f"failing: message {sequence} needs more memory than this node has"
        is_recent = time.monotonic() < self._failing_since + VERDICT_SECONDS
        with suppress(UnavailableError, StorageError, MemoryError):
            self.verdicts.vote_against(sequence, needs_all=not (state.clock and state.is_heavy))
            if self.verdicts.is_given_up(sequence):
                return
            if self.verdicts.is_decided(sequence) and (state.is_heavy or not is_recent):
                # Another replica has applied it, so this one can get past it only by a checkpoint.
                self._damaged = self.checkpoints.newest()["sequence"] >= sequence
                if not self._damaged:
                    self.checkpoints.ask_for(sequence)
        self.desk.is_applying = is_recent
        self._stopping.wait(RETRY_SECONDS / 4)

    def _withdraw(self) -> None:
        """Stops answering clients, and closes the store."""
        state, self.state, self._is_serving = self.state, None, False
        self.desk.shut()
        if state is not None:
            with suppress(Error):
                state.store.close()

    def _now(self) -> int:
        state = self.state
        return 0 if state is None else state.clock and max(state.clock, self.feed.now())

    def propose(self, operation: str, addressee: Addressee, *arguments: Any, items: Iterable[Any] = ()) -> Any:
        """Makes a write as a client would, and returns or raises its outcome once this replica has applied it."""
        packed = map(wire.pack, chain([[operation, addressee, *arguments]], items))
        outcome = self.appender.write(packed, FORMAT, self._outcome_of)
        if outcome.status == REFUSED:
            raise unpack_error(outcome.data)
        return wire.unpack(outcome.data)

    def _outcome_of(self, sequence: int) -> Reply:
        def has_reached(state: State) -> bool:
            return state.applied >= sequence

        while (state := self.state) is not None and self.status == SERVING and not self._stopping.is_set():
            with self._advanced:
                if not self._advanced.wait_for(partial(has_reached, state), RETRY_SECONDS / 4):
                    continue
            with suppress(ClosedError):
                if (outcome := state.notes.outcome(sequence)) is not None:
                    return Reply(outcome[0], sequence, b"".join(outcome[1]))
            break
        raise UnavailableError(f"this replica of shard {self.shard} does not know the outcome of message {sequence}")

    def report(self, fault: BaseException) -> None:
        logger().warning("shard %d: %s", self.shard, fault)
        if isinstance(fault, CorruptionError):
            self._damaged = True

    def describe(self) -> dict[str, Any]:
        state = self.state
        return {"shard": self.shard, "status": self.status, "applied": 0 if state is None else state.applied}

    def stop(self) -> None:
        self._stopping.set()
        self.feed.close()
        self._rates.close()
        self.checkpoints.stop()

    def close(self) -> None:
        self.stop()
        self._follower.join()
