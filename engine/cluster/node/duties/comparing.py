"""Having a shard's replicas take digests at the same sequence, and comparing this node's with the others'."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import suppress

import msgpack
from nats.aio.msg import Msg

from keyrange.cluster.attempts import PASSING
from keyrange.cluster.members.digester import Digester
from keyrange.cluster.members.findings import Ballot, CopyFindings
from keyrange.cluster.node.duties.audit import Audit, Sample
from keyrange.cluster.node.duties.duty import Duty, Post
from keyrange.cluster.node.duties.errand import Errand
from keyrange.cluster.node.replica import Replica
from keyrange.cluster.node.state import State
from keyrange.cluster.nodemap import NodeMap
from keyrange.cluster.status import ANSWER_SECONDS
from keyrange.errors import ClosedError
from keyrange.instance.background import logger


class Comparing(Duty):
    def __init__(self, post: Post) -> None:
        self._link, self._name = post.link, post.name
        self._audits: dict[int, Audit] = {}
        subject = post.link.names.subject("digests", post.name)
        post.link.run(lambda: post.link.client.subscribe(subject, cb=self._answer), "cannot subscribe")
        self._digester, self._marking, self._asking = Digester(), Errand("keyrange marks"), Errand("keyrange ballots")

    def _audit_of(self, replica: Replica, state: State | None) -> Audit | None:
        audit = self._audits.get(replica.shard)
        return audit if audit is not None and audit.state is state else None

    def differences(self, replica: Replica) -> list[str]:
        audit = self._audit_of(replica, replica.state)
        if audit is not None:
            return audit.findings.tenants()
        return [] if replica.objection is None else CopyFindings.read(replica.folder).tenants()

    def on_mark(self, replica: Replica, state: State, data: bytes) -> None:
        audit = self._audit_of(replica, state)
        try:
            if audit is not None and (steps := audit.on_mark(data)) is not None:
                self._digester.add(steps)
        except Exception as error:
            # The replica would otherwise start over, for the sake of something that it can do without.
            replica.report(error)

    def round(self, node_map: NodeMap, replicas: Mapping[int, Replica]) -> None:
        self._audits = {
            shard: self._audit_of(replica, state) or Audit(replica, state)
            for shard, replica in replicas.items()
            if (state := replica.state) is not None
        }
        audits = {shard: audit for shard, audit in self._audits.items() if self._name in node_map.holders[shard]}
        if self._asking.is_idle():
            taken = [(audit, sample) for audit in audits.values() if (sample := audit.next_to_compare()) is not None]
            if taken:
                self._asking.start(lambda: self._compare(node_map, taken))
        if self._marking.is_idle():
            due = [audit for shard, audit in audits.items() if self._is_due(audit, node_map.holders[shard])]
            if due:
                self._marking.start(lambda: self._publish(due))

    def _is_due(self, audit: Audit, holders: list[str]) -> bool:
        # A mark has format 2, so none may be published before the upgrade has been ended.
        if len(holders) < 2 or not (audit.state.clock and audit.has_caught_up()) or audit.is_at_work():
            return False
        return audit.schedule.is_due(audit.state.applied, holders.index(self._name), time.monotonic())

    def _publish(self, due: list[Audit]) -> None:
        for audit in due:
            audit.schedule.note_attempt(time.monotonic())
            # A replica may have been let go meanwhile.
            with suppress(ClosedError):
                audit.publish_mark()

    def _compare(self, node_map: NodeMap, taken: list[tuple[Audit, Sample]]) -> None:
        async def ballots_for(audit: Audit, sample: Sample) -> list[Ballot | bool | None]:
            shard = audit.replica.shard
            others = (node for node in node_map.holders[shard] if node != self._name)
            return await asyncio.gather(*(self._ask(node, shard, sample.sequence) for node in others))

        async def all_ballots() -> list[list[Ballot | bool | None]]:
            return await asyncio.gather(*(ballots_for(*each) for each in taken))

        for (audit, sample), answers in zip(taken, self._link.run(all_ballots, "cannot compare digests"), strict=True):
            audit.compare(sample, answers)

    async def _ask(self, node: str, shard: int, sequence: int) -> Ballot | bool | None:
        subject = self._link.names.subject("digests", node)
        try:
            reply = await self._link.client.request(subject, msgpack.packb([shard, sequence]), ANSWER_SECONDS)
        except PASSING:
            return None
        answer = msgpack.unpackb(reply.data)
        return answer if isinstance(answer, bool) else Ballot(*answer[: len(Ballot._fields)])

    async def _answer(self, request: Msg) -> None:
        shard, sequence, *_ = msgpack.unpackb(request.data)
        audit = self._audits.get(shard)
        answer = msgpack.packb(audit is not None and audit.ballot_at(sequence))
        if len(answer) > self._link.client.max_payload:
            logger().warning("the digests of shard %d exceed NATS's max_payload, and cannot be compared", shard)
            answer = msgpack.packb(False)
        await request.respond(answer)

    def close(self) -> None:
        self._digester.close()
