"""Advancing jobs, by proposing their steps to the shard's stream.

The node that proposed a shard's last step goes on to propose the next, and at first that is the shard's first holder.
The others step in, one after another, when no step has come for some seconds. They need no lock, since a step is
harmless whoever proposes it, and however late.
"""

import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from math import inf
from time import monotonic

from keyrange.cluster.node.duties.duty import Duty, Post
from keyrange.cluster.node.operations.jobs import BLOCKED, FORGOTTEN_SECONDS, GOES_ON, is_silent, last_step, mark_at
from keyrange.cluster.node.replica import Replica
from keyrange.cluster.node.state import FAULTS, State
from keyrange.cluster.nodemap import NodeMap
from keyrange.cluster.replicastatus import SERVING
from keyrange.errors import ClosedError, ConflictError, Error, NotFoundError, RateLimitedError, UnavailableError
from keyrange.jobs import ledger
from keyrange.jobs.pace import BUSY_SECONDS, LONGEST_REST, Pace
from keyrange.jobs.queue import JobQueue

# Each further holder waits this much longer for a step before it proposes one itself.
PATIENCE_SECONDS = 3.0
POLL_SECONDS, RETRY_SECONDS = 0.1, 1.0
# A tenant that has only uploads which are being received is looked at again after this long, or once it is enqueued.
RECEIVING_SECONDS = 60.0


class JobStepping(Duty):
    """A shard has a thread while its job queue has entries, so that one whose stream is held up keeps no other back."""

    def __init__(self, post: Post) -> None:
        self._name, self._closing = post.name, threading.Event()
        self._running: dict[int, tuple[Stepper, threading.Thread]] = {}

    def round(self, node_map: NodeMap, replicas: Mapping[int, Replica]) -> None:
        self._running = {shard: each for shard, each in self._running.items() if each[1].is_alive()}
        for shard, replica in replicas.items():
            if shard in self._running:
                self._running[shard][0].holders = node_map.holders[shard]
            elif (state := replica.state) is not None:
                stepper = Stepper(replica, state, self._name, node_map.holders[shard], self._closing)
                if stepper.has_work():
                    thread = threading.Thread(target=stepper.run, name=f"keyrange jobs {shard}", daemon=True)
                    self._running[shard] = stepper, thread
                    thread.start()

    def close(self) -> None:
        self._closing.set()
        # One that is publishing while NATS is down would take the whole timeout, and has nothing to tidy up.
        deadline = monotonic() + RETRY_SECONDS
        for _, thread in self._running.values():
            thread.join(max(0.0, deadline - monotonic()))


class Stepper:
    """One node's part in running the jobs of one shard, for as long as its replica has this state."""

    def __init__(
        self, replica: Replica, state: State, node: str, holders: Sequence[str], closing: threading.Event
    ) -> None:
        self._replica, self._state, self._node, self.holders, self._closing = replica, state, node, holders, closing
        self._queue = JobQueue(state.engine, state.engine)
        # The sequence of the shard's last step, and since when this node has been waiting for the next.
        self._last_step, self._waiting_since = 0, monotonic()
        # By tenant prefix: the id of the job under way; and the mark with which it rests, and until when.
        self._current: dict[bytes, str] = {}
        self._resting: dict[bytes, tuple[bytes, float]] = {}
        # The sequence after this node's last step, and until when the shard counts as having other writers.
        self._left_at, self._busy_until = state.applied, 0.0

    def _may_propose(self) -> bool:
        is_serving = self._replica.state is self._state and self._replica.status == SERVING
        return is_serving and self._node in self.holders and not self._closing.is_set()

    def has_work(self) -> bool:
        try:
            return self._may_propose() and bool(self._queue.entries())
        except FAULTS as fault:
            self._report(fault)
            return False

    def run(self) -> None:
        while self.has_work():
            try:
                if not self.give_turns():
                    self._closing.wait(POLL_SECONDS)
            except Exception as fault:
                self._report(fault)
                self._closing.wait(RETRY_SECONDS)

    def _report(self, fault: BaseException) -> None:
        if self._may_propose() and not isinstance(fault, ClosedError):
            self._replica.report(fault)

    def _patience(self) -> float:
        """How many more seconds this node leaves the next step to others."""
        sequence, node = last_step(self._state.engine)
        if sequence != self._last_step:
            self._last_step, self._waiting_since = sequence, monotonic()
        in_line = sorted(self.holders, key=lambda holder: holder != node)
        place = in_line.index(self._node) if self._node in in_line else inf
        return self._waiting_since + place * PATIENCE_SECONDS - monotonic()

    def give_turns(self) -> bool:
        """Gives each tenant with a job one step, if that is up to this node. Returns whether any had one."""
        if self._patience() > 0:
            return False
        has_stepped, queued = False, self._queue.entries()
        self._resting = {prefix: rest for prefix, rest in self._resting.items() if queued.get(prefix) == rest[0]}
        for prefix, mark in queued.items():
            if not self._may_propose() or self._patience() > 0:
                break
            if prefix in self._resting and monotonic() < self._resting[prefix][1]:
                continue
            if (id := self._current.pop(prefix, None) or self._next_job(prefix, mark)) is not None:
                self._step(prefix, mark, id)
                has_stepped = True
        if not has_stepped:
            self._waiting_since = monotonic()
        return has_stepped

    def _next_job(self, prefix: bytes, mark: bytes) -> str | None:
        """The job that is running, or else the oldest that is ready. A tenant without any leaves the job queue."""
        applied, tenant = self._state.snapshot(prefix, self._replica.feed.now())
        unfinished = [each for each in ledger.entries(tenant) if each["status"] in ledger.UNFINISHED]
        for status in ledger.RUNNING, ledger.QUEUED:
            if ready := [each["id"] for each in unfinished if each["status"] == status]:
                return str(ready[0])
        if mark == mark_at(applied + 1):
            # The message under way is storing a job, or is queueing an upload.
            return None
        if not unfinished:
            self._queue.remove(prefix, mark)
            return None
        self._resting[prefix] = mark, monotonic() + RECEIVING_SECONDS
        for entry in unfinished:
            if is_silent(entry, tenant.clock, FORGOTTEN_SECONDS):
                with suppress(NotFoundError):
                    self._replica.propose("forget_upload", prefix, entry["id"], True)
        return None

    def _step(self, prefix: bytes, mark: bytes, id: str) -> None:
        started = monotonic()
        most, pause = Pace.busy if started < self._busy_until else Pace.quiet
        try:
            result = self._replica.propose("step_job", prefix, id, most, self._node)
            if result == GOES_ON:
                self._current[prefix] = id
            elif result == BLOCKED:
                collection = ledger.entry_of(self._state.snapshot(prefix)[1], id)["collection"]
                self._resting[prefix] = mark, monotonic() + RETRY_SECONDS
                self._replica.propose("settle_columns", prefix, collection)
        except RateLimitedError as refusal:
            self._resting[prefix] = mark, monotonic() + refusal.retry_after
        except (*FAULTS, UnavailableError, ConflictError):
            raise
        except (Error, TypeError) as refusal:
            # The job may have gone with its tenant.
            with suppress(NotFoundError):
                self._replica.propose("fail_job", prefix, id, str(refusal))
        applied, ended = self._state.applied, monotonic()
        if applied > self._left_at + 1:
            self._busy_until = ended + BUSY_SECONDS
        self._left_at = applied
        self._closing.wait(min(LONGEST_REST, (ended - started) * pause))
