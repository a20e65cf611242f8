"""One copy of one shard: it follows the stream, and once it has caught up it answers clients."""

import errno
import threading
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from nats.aio.msg import Msg
from nats.aio.subscription import Subscription

from keyrange.checks import from_later_release
from keyrange.cluster.link import Link
from keyrange.cluster.node.answers import Answers, answering
from keyrange.cluster.node.checkpoints import Checkpoints
from keyrange.cluster.node.feed import Feed, TrimmedError
from keyrange.cluster.node.state import FAULTS, State
from keyrange.cluster.protocol import BUSY, FORMAT, OK, OUTCOME, REFUSED, UNABLE, Reply, pack_error
from keyrange.cluster.replicastatus import CATCHING_UP, SERVING, STARTING
from keyrange.errors import CorruptionError, Error, StorageError
from keyrange.instance.background import logger
from keyrange.records import wire

THREADS = 8
# A replica starts serving within this many messages of the end, since a busy stream is always a few ahead.
NEARLY = 8
# A request waits for the sequence that it names: FIRST_WAIT, since the message is usually on its way, and SECOND_WAIT
# after nudging the feed. Together they are shorter than a client's patience.
FIRST_WAIT, SECOND_WAIT, RETRY_SECONDS = 0.05, 0.35, 1
# The memory for recent writes' outcomes, which their clients ask for, and what each counts beyond its data.
OUTCOME_BYTES, OUTCOME_OVERHEAD = 8 << 20, 200


class Replica:
    def __init__(
        self, link: Link, shard: int, folder: str, salt: str, checkpoints: Checkpoints, answers: Answers
    ) -> None:
        self._link, self.shard, self.folder, self._salt = link, shard, folder, salt
        self.checkpoints, self._answers = checkpoints, answers
        self.status = STARTING
        self.state: State | None = None
        self.feed = Feed(link, shard)
        self._advanced, self._stopping = threading.Condition(), threading.Event()
        self._outcomes: OrderedDict[int, Reply] = OrderedDict()
        self._outcome_bytes = 0
        self._applying = self._damaged = False
        self._subscription: Subscription | None = None
        self._threads = ThreadPoolExecutor(THREADS, f"keyrange shard {shard}")
        self._follower = threading.Thread(target=self._keep_following, name=f"keyrange follower {shard}", daemon=True)
        self._follower.start()

    def _keep_following(self) -> None:
        while not self._stopping.is_set():
            try:
                if self._damaged:
                    self.status = STARTING
                    logger().warning("shard %d restores itself from the other copies", self.shard)
                    self.checkpoints.restore(self.folder)
                    self._damaged = False
                self.state = State(self.folder, self._salt)
                self._follow(self.state)
            except Exception as error:
                again, self.status = self._damaged, f"failing: {error}"
                self._damaged |= isinstance(error, CorruptionError | TrimmedError)
                if not self._stopping.is_set():
                    logger().warning("shard %d: %s", self.shard, error)
                self._withdraw()
                self._stopping.wait(RETRY_SECONDS if again or not self._damaged else 0)
            self._withdraw()

    def _follow(self, state: State) -> None:
        self.status = CATCHING_UP
        while not (self._stopping.is_set() or self._damaged):
            last = self.feed.last
            if self.status != SERVING and last is not None:
                if state.applied > last:
                    raise StorageError(f"the stream ends at {last}, but {state.applied} was applied: NATS lost writes")
                if state.applied == last or state.applied >= last - NEARLY > 0:
                    self._serve()
            if (message := self.feed.take(state.applied + 1)) is not None:
                self._applying = True
                try:
                    self._note(state.apply(message.data, message.timestamp))
                finally:
                    self._applying = False

    def _note(self, outcome: Reply | None) -> None:
        with self._advanced:
            while self._outcome_bytes > OUTCOME_BYTES:
                self._outcome_bytes -= len(self._outcomes.popitem(last=False)[1].data) + OUTCOME_OVERHEAD
            if outcome is not None and outcome.applied not in self._outcomes:
                self._outcomes[outcome.applied] = outcome
                self._outcome_bytes += len(outcome.data) + OUTCOME_OVERHEAD
            self._advanced.notify_all()

    def _serve(self) -> None:
        async def subscribe() -> Subscription:
            subject = self._link.names.subject("ask", self.shard)
            return await self._link.client.subscribe(subject, "replicas", callback)

        callback = answering(self._link, self._threads, self._answer)
        self._subscription, self.status = self._link.run(subscribe, "cannot subscribe"), SERVING

    def _withdraw(self) -> None:
        """Stops answering clients, and closes the store."""
        subscription, self._subscription, state, self.state = self._subscription, None, self.state, None
        if subscription is not None:
            self._link.spawn(subscription.unsubscribe)
        if state is not None:
            with suppress(Error):
                state.store.close()

    def _has_reached(self, state: State, sequence: int) -> bool:
        def is_there() -> bool:
            # The outcome is noted a moment after the store has it.
            return sequence in self._outcomes or state.applied - self._applying >= sequence

        with self._advanced:
            if self._advanced.wait_for(is_there, FIRST_WAIT):
                return True
            self.feed.nudge()
            return self._advanced.wait_for(is_there, SECOND_WAIT)

    def _answer(self, request: Msg) -> Reply:
        state = self.state
        try:
            version, sequence, operation, prefix, *arguments = wire.unpack(request.data)
            if version > FORMAT:
                raise from_later_release(f"a request of format {version}")
            if state is None or self._damaged:
                return Reply(UNABLE)
            if (operation == OUTCOME or state.applied < sequence) and not self._has_reached(state, sequence):
                return Reply(BUSY if self._applying else UNABLE)
            if operation != OUTCOME:
                return self._answers.start(OK, state.applied, state.read(operation, prefix, arguments, self.feed.now()))
            if (outcome := self._outcomes.get(sequence)) is None:
                return Reply(UNABLE)
            return self._answers.start(outcome.status, sequence, iter([outcome.data]))
        except FAULTS as fault:
            self.report(fault)
            # Another replica may be newer. If none is, the client should learn that an upgrade is what it needs.
            is_too_old = isinstance(fault, StorageError) and fault.errno == errno.ENOTSUP
            return Reply(UNABLE, data=str(fault).encode() if is_too_old else b"")
        except Exception as refusal:
            return Reply(REFUSED, data=pack_error(refusal))

    def report(self, fault: BaseException) -> None:
        logger().warning("shard %d: %s", self.shard, fault)
        self._damaged |= isinstance(fault, CorruptionError)

    def describe(self) -> dict[str, Any]:
        state = self.state
        return {"shard": self.shard, "status": self.status, "applied": 0 if state is None else state.applied}

    def stop(self) -> None:
        self._stopping.set()
        self.feed.close()

    def close(self) -> None:
        self.stop()
        self._follower.join()
        self._threads.shutdown(cancel_futures=True)
