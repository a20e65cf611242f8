"""The processes that offer folders to a rebuild, on any number of machines.

Each keeps publishing what it has and how far it is, so a lost message does no harm, and one that has ended is soon
forgotten. The first to see enough folders takes a lease and leads: it tells each which shards to put back, and writes
the map once all have.
"""

import asyncio
import json
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from nats.aio.msg import Msg

from keyrange.cluster.attempts import PASSING
from keyrange.cluster.link import Link
from keyrange.cluster.node.founding import REBUILD, create_bucket, create_object_store
from keyrange.cluster.node.papers import Papers
from keyrange.cluster.node.rebuilding.offers import FolderOffer, label_of, offer_of
from keyrange.cluster.node.rebuilding.planning import RebuildPlan, TooFewFoldersError, cluster_id_of, make_plan
from keyrange.cluster.node.rebuilding.remains import (
    Remains,
    clear_away,
    find_remains,
    held_against,
    require_no_other,
    require_stopped,
)
from keyrange.cluster.node.rebuilding.remaking import remake
from keyrange.cluster.node.rebuilding.report import RebuildTerms, RebuiltShard
from keyrange.cluster.node.storage.leases import WRITING, Leases
from keyrange.cluster.nodemap import change_map
from keyrange.errors import InvalidInputError, NotFoundError, UnavailableError
from keyrange.instance.background import logger

# Seconds between two notices, and of listening before anything is decided.
NOTICE_SECONDS, LISTENING_SECONDS = 0.25, 1
# A process is counted on only if it has been heard within the first number of seconds, and given up after the second.
RECENT_SECONDS, SILENT_SECONDS = 4, 30
OFFERING, LEADING, FOLLOWING, DONE = "offering", "leading", "following", "done"
# A process has REFUSED if it has ended because of what the folders or NATS hold, which the others would find too.
FAILED, REFUSED = "failed", "refused"


class Notice(NamedTuple):
    """A leader gives the `orders`. A follower is DONE once it has carried out its own; a leader, once all is."""

    sender: str
    offers: list[FolderOffer]
    stage: str = OFFERING
    orders: Sequence[RebuiltShard] = ()
    failure: str = ""

    @classmethod
    def decode(cls, data: bytes) -> "Notice":
        sender, offers, stage, orders, failure = json.loads(data)
        orders = [RebuiltShard._make([*each[:-1], tuple(each[-1])]) for each in orders]
        return cls(sender, [FolderOffer.decode(each) for each in offers], stage, orders, failure)


class RebuildMeeting:
    def __init__(self, link: Link, folders: list[Papers], terms: RebuildTerms) -> None:
        self._link, self._terms, self._subject = link, terms, link.names.subject("rebuild", "all")
        self._folders = {label_of(papers): papers for papers in folders}
        self._own = Notice(os.urandom(8).hex(), [offer_of(papers) for papers in folders])
        # The others' last notices by sender, each with the monotonic time at which it came.
        self._heard: dict[str, tuple[Notice, float]] = {}
        self._leases: Leases | None = None

    async def _hear(self, message: Msg) -> None:
        if (notice := Notice.decode(message.data)).sender != self._own.sender:
            self._heard[notice.sender] = notice, time.monotonic()

    async def _tell(self) -> None:
        with suppress(*PASSING):
            await self._link.client.publish(self._subject, json.dumps(self._own).encode())

    async def _keep_telling(self) -> None:
        while True:
            await self._tell()
            await asyncio.sleep(NOTICE_SECONDS)

    def _heard_within(self, seconds: float) -> dict[str, Notice]:
        since = time.monotonic() - seconds
        return {sender: notice for sender, (notice, at) in self._heard.copy().items() if at > since}

    def _leader(self) -> Notice | None:
        recent = self._heard_within(RECENT_SECONDS).values()
        return next((each for each in recent if each.orders and not each.failure), None)

    def run(self, wait: float) -> list[RebuiltShard]:
        link = self._link
        link.run(lambda: link.client.subscribe(self._subject, cb=self._hear), "cannot subscribe")
        link.spawn(self._keep_telling)
        try:
            return self._meet(time.monotonic() + wait)
        except BaseException as error:
            stage = REFUSED if isinstance(error, InvalidInputError | NotFoundError) else FAILED
            self._own = self._own._replace(stage=stage, failure=str(error) or type(error).__name__)
            raise
        finally:
            # Several times, since the others would otherwise have to wait for this process to fall silent.
            time.sleep(3 * NOTICE_SECONDS if self._heard else 0)

    def _meet(self, deadline: float) -> list[RebuiltShard]:
        listened, remains, complaint = time.monotonic() + LISTENING_SECONDS, find_remains(self._link), ""
        time.sleep(max(0.0, listened - time.monotonic()))
        while True:
            if (leader := self._leader()) is not None:
                return self._follow(leader)
            self._share_refusal()
            others = [each for each in self._heard_within(RECENT_SECONDS).values() if each.stage == OFFERING]
            try:
                self._plan(others, remains)
                if (report := self._try_to_lead(others)) is not None:
                    return report
                if self._leader() is not None:
                    continue
                raise TooFewFoldersError("another rebuild is under way, or has just been cut off")
            except TooFewFoldersError as error:
                if time.monotonic() > deadline:
                    offered = sum(len(notice.offers) for notice in (self._own, *others))
                    advice = (
                        "offer the other nodes' folders. If those are gone, give every command --nodes N, where N is "
                        f"the number of folders that are left; {offered} came this time. Writes that only the "
                        "missing folders have are then lost"
                    )
                    raise UnavailableError(f"{error}, so nothing was changed; {advice}") from None
                if complaint != (complaint := str(error)):
                    logger().info("%s; waiting for `engine rebuild` on other machines", error)
            time.sleep(NOTICE_SECONDS)

    def _share_refusal(self) -> None:
        """Otherwise this process would wait for the folders of one that has ended, or by force go on without them."""
        for notice, _ in self._heard.copy().values():
            if notice.stage == REFUSED:
                raise InvalidInputError(notice.failure)

    def _plan(self, others: list[Notice], remains: Remains) -> RebuildPlan:
        offers = [offer for notice in (self._own, *others) for offer in notice.offers]
        if len({offer.folder for offer in offers}) < len(offers):
            raise TooFewFoldersError("two of the folders have the same host name and path")
        require_no_other(self._link, remains, cluster_id := cluster_id_of(offers))
        streams = remains.streams_of(cluster_id)
        return make_plan([held_against(self._link, streams, offer) for offer in offers], remains, self._terms)

    def _try_to_lead(self, others: list[Notice]) -> list[RebuiltShard] | None:
        link = self._link
        self._leases = leases = self._leases or Leases(link, create_bucket(link), REBUILD, min(self._folders))
        if not leases.take(WRITING):
            return None
        try:
            # Looked at again, since another process may have led meanwhile.
            remains = find_remains(link)
            if self._leader() is not None:
                return None
            plan = self._plan(others, remains)
            shards = [each.shard for each in plan.shards]
            require_stopped(link, remains, shards, is_whole_cluster=plan.new_map is not None)
            if plan.new_map is not None:
                clear_away(link, remains, plan.cluster_id)
            create_object_store(link)
            self._own = self._own._replace(stage=LEADING, orders=plan.shards)
            self._carry_out(plan.shards, is_leader=True)
            self._await_followers(plan, others)
            if not leases.take(WRITING):
                raise UnavailableError("another rebuild has taken over")
            if (new_map := plan.new_map) is not None:
                stored = change_map(create_bucket(link), lambda existing: existing or new_map)[0]
                if stored.id != plan.cluster_id:
                    raise InvalidInputError("a node has founded another cluster meanwhile; stop it, and rebuild again")
            self._own = self._own._replace(stage=DONE)
            return plan.shards
        finally:
            leases.give_back(WRITING)

    def _carry_out(self, orders: Sequence[RebuiltShard], *, is_leader: bool) -> None:
        for order in orders:
            if order.folder in self._folders or (order.folder is None and is_leader):
                logger().info("shard %d: taking %s", order.shard, order.folder or "an empty store")
                remake(self._link, self._folders[order.folder or min(self._folders)], order)

    def _await_followers(self, plan: RebuildPlan, others: list[Notice]) -> None:
        taken = {order.folder for order in plan.shards}
        for notice in others:
            if any(offer.folder in taken for offer in notice.offers):
                self._await(notice)

    def _await(self, notice: Notice) -> None:
        where = notice.offers[0].folder
        while self._heard[notice.sender][0].stage != DONE:
            if (last := self._heard_within(SILENT_SECONDS).get(notice.sender)) is None or last.failure:
                cause = "has fallen silent" if last is None else f"has failed ({last.failure})"
                raise UnavailableError(f"the rebuild of {where} {cause}; run it again on every machine")
            time.sleep(NOTICE_SECONDS)

    def _follow(self, leader: Notice) -> list[RebuiltShard]:
        self._own = self._own._replace(stage=FOLLOWING)
        if leader.stage == LEADING:
            self._carry_out(leader.orders, is_leader=False)
        self._own = self._own._replace(stage=DONE)
        self._await(leader)
        return list(leader.orders)
