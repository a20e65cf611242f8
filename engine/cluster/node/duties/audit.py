"""One replica's digests, from the mark at which they are taken until they have been compared."""

import time
from collections import deque
from collections.abc import Iterator, Sequence

from keyrange.cluster.members.digests import digest_in_steps
from keyrange.cluster.members.findings import Ballot, CopyFindings
from keyrange.cluster.members.marks import REST_FACTOR, MarkSchedule, TenantSlice, slices_for
from keyrange.cluster.node.replica import NEARLY, Replica
from keyrange.cluster.node.state import State
from keyrange.errors import ClosedError, CorruptionError
from keyrange.instance.background import logger
from keyrange.meta.names import STORE_PREFIX, prefix_of
from keyrange.tables.snapshot import SnapshotScope

# So many marks' digests are kept for the other replicas to ask for; and so many are taken at once, the newest ones.
KEPT, AT_ONCE = 8, 2
# Another replica's digests are awaited for this many seconds, beyond the rest that follows this one's own.
PATIENCE_SECONDS = 30


def _prefixes(state: State) -> set[bytes]:
    """With those of the parts of spread collections."""
    return set(map(prefix_of, state.engine.table_keys())) - {STORE_PREFIX}


class Sample:
    """A slice as of one sequence. `digests` is None until they have all been taken."""

    def __init__(self, sequence: int, part: TenantSlice) -> None:
        self.sequence, self.part = sequence, part
        self.digests: dict[bytes, bytes] | None = None
        self.is_abandoned = self.is_compared = self.is_settled = False
        # The monotonic time until which the others' digests are awaited.
        self.awaited_until = 0.0


class Audit:
    """It lasts as long as the replica's `state`, so a replica that has been restored starts over."""

    def __init__(self, replica: Replica, state: State) -> None:
        self.replica, self.state = replica, state
        self.schedule, self.findings = MarkSchedule(state.applied, time.monotonic()), CopyFindings.read(replica.folder)
        replica.objection = self.findings.objection(replica.folder)
        self._samples: deque[Sample] = deque(maxlen=KEPT)
        self._marked, self._has_caught_up = state.applied, False

    def has_caught_up(self) -> bool:
        """Until then it passes marks by, since the others have long forgotten their digests."""
        last = self.replica.feed.last
        self._has_caught_up |= last is not None and self.state.applied >= last - NEARLY
        return self._has_caught_up

    def on_mark(self, data: bytes) -> Iterator[None] | None:
        """Called between two messages. It only takes snapshots, and returns the steps that digest them."""
        state, started, steps = self.state, time.thread_time(), None
        part = TenantSlice.decode(data) if self.has_caught_up() else None
        try:
            if part is not None:
                snapshots = [state.snapshot(prefix)[1] for prefix in _prefixes(state) if part.holds(prefix)]
                self._samples.append(sample := Sample(state.applied, part))
                for older in list(self._samples)[:-AT_ONCE]:
                    older.is_abandoned |= older.digests is None
                steps = self._digest(sample, snapshots, time.thread_time() - started)
        finally:
            self.schedule.note_mark(state.applied, part, time.monotonic())
            self._marked = state.applied
        return steps

    def _digest(self, sample: Sample, snapshots: list[SnapshotScope], cost: float) -> Iterator[None]:
        steps = self._take(sample, snapshots)
        try:
            while not (sample.is_abandoned or sample.digests is not None) and self.replica.state is self.state:
                started = time.thread_time()
                next(steps, None)
                cost += time.thread_time() - started
                self.schedule.note_cost(cost, time.monotonic())
                sample.awaited_until = time.monotonic() + PATIENCE_SECONDS + REST_FACTOR * cost
                yield
        except CorruptionError as damage:
            self.replica.report(damage)
        except ClosedError:
            pass
        finally:
            sample.is_abandoned = sample.digests is None

    def _take(self, sample: Sample, snapshots: list[SnapshotScope]) -> Iterator[None]:
        digests = {}
        while snapshots:
            # Each is let go as soon as it is done, since it keeps files from being deleted.
            tenant = snapshots.pop()
            if digest := (yield from digest_in_steps(tenant)):
                digests[tenant.prefix] = digest
            yield
        sample.digests = digests

    def ballot_at(self, sequence: int) -> Ballot | bool:
        """For another replica: the digests at a mark, or else whether they are yet to come."""
        is_ahead = sequence > self._marked and self._has_caught_up
        for sample in self._samples.copy():
            if sample.sequence == sequence:
                digests = sample.digests
                return not sample.is_abandoned if digests is None else Ballot(digests, self.findings.is_outvoted)
        return is_ahead

    def is_at_work(self) -> bool:
        return any(not (sample.is_abandoned or sample.is_compared) for sample in self._samples.copy())

    def next_to_compare(self) -> Sample | None:
        """The oldest that has not been. The newest is compared again while a silent replica could end a dispute."""
        taken = [sample for sample in self._samples.copy() if sample.digests is not None]
        unsettled = [sample for sample in taken[-1:] if not sample.is_settled]
        return next((sample for sample in taken if not sample.is_compared), next(iter(unsettled), None))

    def compare(self, sample: Sample, answers: Sequence[Ballot | bool | None]) -> None:
        """`answers` are what `ballot_at` has given on the shard's other holders, and None for one that is silent."""
        assert sample.digests is not None
        if any(answer is True for answer in answers) and time.monotonic() < sample.awaited_until:
            return
        sample.is_compared, replica = True, self.replica
        findings = self.findings.after(
            sample.part, sample.digests, [each for each in answers if isinstance(each, Ballot)]
        )
        if not answers:
            # It is the only copy now, so there is nobody left to differ from.
            findings = CopyFindings(findings.outvoted)
        if findings != self.findings and replica.state is self.state:
            if any(findings):
                logger().error("shard %d differs from another copy in %s", replica.shard, findings.tenants())
            replica.objection = findings.objection(replica.folder)
            findings.write(replica.folder)
            self.findings = findings
        if findings.is_outvoted:
            # The newest one may be this replica's own, and would bring the difference back.
            replica.checkpoints.ask_for(sample.sequence)
        sample.is_settled = not findings.disputed or not any(answer in (None, True) for answer in answers)

    def publish_mark(self) -> None:
        self.replica.appender.mark(self.schedule.next_slice(slices_for(len(_prefixes(self.state)))).encode())
