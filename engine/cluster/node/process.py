"""A node: it holds the replicas that the shard map gives it, and lets one go once its successors serve."""

import shutil
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from nats.aio.msg import Msg

from keyrange.cluster.link import Link
from keyrange.cluster.members.draining import awaited_holders
from keyrange.cluster.members.enrolment import ClusterView, Enrolment
from keyrange.cluster.members.findings import CopyFindings
from keyrange.cluster.members.rollcall import answer_roll_calls
from keyrange.cluster.members.watch import NodeWatch
from keyrange.cluster.node.answers import Answers
from keyrange.cluster.node.duties.attending import Attending
from keyrange.cluster.node.duties.checkpointing import Checkpointing
from keyrange.cluster.node.duties.comparing import Comparing
from keyrange.cluster.node.duties.confirming import Confirming
from keyrange.cluster.node.duties.duty import Duty, Post
from keyrange.cluster.node.duties.stepping import JobStepping
from keyrange.cluster.node.duties.upgrading import UpgradeEnding
from keyrange.cluster.node.founding import enter
from keyrange.cluster.node.papers import occupy
from keyrange.cluster.node.replica import Premises, Replica
from keyrange.cluster.protocol import require_name
from keyrange.cluster.status import NodeReport, ask_nodes
from keyrange.errors import Error, InvalidInputError, NotFoundError
from keyrange.instance.background import logger
from keyrange.keyfile.fs import TEMPORARY

ROUND_SECONDS = 0.5
# A failure that recurs in every round is logged once in this many seconds.
COMPLAINT_SECONDS = 30
# A server that has just started may not know the cluster yet. It is lost if it is missed this often in that time.
MISSES = 10


class Node:
    def __init__(self, link: Link, folder: Path, name: str, checkpoint_bytes: int, dead_after: float) -> None:
        self._link, self._folder, self._name = link, folder.resolve(), require_name(name, "node")
        self._checkpoint_bytes, self._dead_after = checkpoint_bytes, dead_after
        self._replicas: dict[int, Replica] = {}
        # That of the map which the rounds go by.
        self._revision = 0
        # By the part of a round that has failed, the message that was logged last, and the monotonic time of that.
        self._complaints: dict[str, tuple[str, float]] = {}
        self._missed_at: deque[float] = deque(maxlen=MISSES)

    def run(self, shards: int | None, *, rejoin: bool) -> None:
        """Until the node has been drained, or is interrupted. `shards` counts for a new cluster."""
        link = self._link
        with ExitStack() as held:
            self._papers = papers = held.enter_context(occupy(self._folder))
            registry, first = enter(link, papers, shards, self._name)
            self._introduce()
            self._answers = Answers(link)
            held.callback(self._answers.close)
            enrolment, self._watch = Enrolment(link, registry, self._name, rejoin=rejoin), NodeWatch(link, self._name)
            post = Post(link, registry, self._name, self._folder)
            self._comparing = Comparing(post)
            self._premises = Premises(
                link, registry, self._answers, self._name, str(self._folder), first.id, self._comparing.on_mark
            )
            self._duties: list[Duty] = [
                Attending(post, enrolment, self._watch, self._dead_after),
                UpgradeEnding(enrolment, self._watch),
                self._comparing,
                Checkpointing(post, self._checkpoint_bytes),
                JobStepping(post),
                Confirming(),
            ]
            for duty in self._duties:
                held.callback(duty.close)
            held.callback(self._stop_replicas)
            for leftover in papers.shards():
                self._hold(leftover)
            while not (view := enrolment.view).is_drained(self._name) or self._replicas:
                self._round(view)
                time.sleep(ROUND_SECONDS)

    def _introduce(self) -> None:
        """Starts answering requests for this node's status, after checking that no other node has its name."""

        async def describe(request: Msg) -> None:
            replicas = {shard: self._describe(replica) for shard, replica in self._replicas.copy().items()}
            await request.respond(NodeReport(replicas, True, self._revision).encode_for(request.data))

        if ask_nodes(self._link, [self._name]):
            raise InvalidInputError(f"a node named {self._name!r} is running already")
        subject = self._link.names.subject("node", self._name)
        self._link.run(lambda: self._link.client.subscribe(subject, cb=describe), "cannot subscribe")
        answer_roll_calls(self._link, self._name)

    def _describe(self, replica: Replica) -> dict[str, Any]:
        return replica.describe() | {"full": replica.desk.is_full, "differences": self._comparing.differences(replica)}

    def _hold(self, shard: int) -> None:
        if shard not in self._replicas:
            replica = Replica(self._premises, shard)
            replica.objection = CopyFindings.read(replica.folder).objection(replica.folder)
            self._replicas[shard] = replica

    def _round(self, view: ClusterView) -> None:
        self._revision, registry = view.revision, self._premises.registry
        if registry.estrangement is not None:
            raise InvalidInputError(registry.estrangement)
        if not all(replica.is_following for replica in self._replicas.values()):
            raise Error("a replica's thread has ended, as it may for lack of memory; start the node again")
        with self._surviving("noting the nodes"):
            is_news = sorted(view.node_map.nodes) != self._papers.nodes
            if is_news and not any(replica.may_outrun_nats for replica in self._replicas.values()):
                self._papers.note_nodes(view.node_map.nodes)
        with self._surviving("taking shards on"):
            for shard in view.node_map.shards_of(self._name):
                self._hold(shard)
        with self._surviving("letting shards go"):
            for shard in self._handed_over(view):
                # Nodes of a later cluster may have the successors' names, and serve shards of the same numbers.
                registry.require_own()
                self._release(self._replicas[shard])
        with self._surviving("ending answers"):
            self._answers.expire()
        for duty in self._duties:
            with self._surviving(type(duty).__name__):
                duty.round(view.node_map, self._replicas.copy())

    @contextmanager
    def _surviving(self, part: str) -> Iterator[None]:
        """Logs a failure, and lets the round go on. Only the loss of the cluster ends the node."""
        try:
            yield
        except Exception as error:
            if isinstance(error, NotFoundError):
                self._missed_at.append(now := time.monotonic())
                if len(self._missed_at) == MISSES and now < self._missed_at[0] + COMPLAINT_SECONDS:
                    raise
            message, logged_at = self._complaints.get(part, (None, 0.0))
            if message != str(error) or time.monotonic() > logged_at + COMPLAINT_SECONDS:
                self._complaints[part] = str(error), time.monotonic()
                logger().warning("%s: %s", part, error, exc_info=not isinstance(error, Error))

    def _handed_over(self, view: ClusterView) -> list[int]:
        """The shards that this node has, and others now serve in its place."""
        is_drained = view.is_drained(self._name)
        if not (is_drained or self._name in view.node_map.nodes):
            return []
        is_forced = is_drained and view.roster[self._name].is_forced
        # A node that goes by an older map may be about to let the same shard go.
        reports = {
            node: report if report.revision >= view.revision or not report.is_upgraded else report._replace(replicas={})
            for node, report in self._watch.reports().items()
        }
        return [
            shard
            for shard, replica in self._replicas.items()
            if (holders := view.node_map.holders[shard]) and self._name not in holders
            if not awaited_holders(holders, shard, reports, is_forced) and not replica.may_outrun_nats
        ]

    def _release(self, replica: Replica) -> None:
        replica.close()
        del self._replicas[replica.shard]
        # Renamed first, since half a folder would pass for a damaged replica.
        with suppress(FileNotFoundError):
            shutil.rmtree(Path(replica.folder).rename(replica.folder + TEMPORARY))
        logger().info("shard %d has moved to other nodes", replica.shard)

    def _stop_replicas(self) -> None:
        for replica in self._replicas.values():
            replica.stop()
        for replica in self._replicas.values():
            replica.close()
