"""A request to a route under /v1/: its rights, its body, its tier and its reply."""

import os
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context

from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from keyrange import Error
from keyrange.service.bounds import (
    HEAVY_TURNS,
    PIECE,
    READ_TURNS,
    REMOTE_READ_TURNS,
    REPLY_TURNS,
    TRANSFER_TURNS,
    WRITE_TURNS,
)
from keyrange.service.endpoints import SEARCH_SECONDS_IN, Endpoint, Need, Order, Tier, perform
from keyrange.service.paths import decoded_name, query_fields
from keyrange.service.replies import HttpReply, reply_to
from keyrange.service.sessions import Session
from keyrange.service.traffic.admission import ARRIVAL, Arrival
from keyrange.service.traffic.helpers import Helpers
from keyrange.service.traffic.overruns import BRIEF_SECONDS, Overruns
from keyrange.service.traffic.transfers import Intake, declared_size, send_reply
from keyrange.service.traffic.turns import Turn, Turns


def _timed(order: Order, pieces: list[bytes], session: Session, tier: Tier) -> tuple[HttpReply | None, float]:
    """As `perform`, with the processor time that it took. Waiting for the disk or a lock delays no other call."""
    started = time.thread_time()
    return perform(order, b"".join(pieces), session, tier), time.thread_time() - started


class Dispatcher:
    def __init__(self, helpers: Helpers | None, max_body: int, *, is_remote: bool) -> None:
        self._helpers, self._max_body, self._overruns = helpers, max_body, Overruns()
        heavy_turns = HEAVY_TURNS if helpers is None else (helpers.most, HEAVY_TURNS[1])
        self._read_turns = REMOTE_READ_TURNS if is_remote else READ_TURNS
        # A call on a cluster waits for the network, and so is never made on the event loop.
        self._lowest_tier = Tier.LIGHT if is_remote else Tier.INLINE
        self._reads, self._writes, self._heavy = Turns(*self._read_turns), Turns(*WRITE_TURNS), Turns(*heavy_turns)
        self._transfers, self._replies = Turns(*TRANSFER_TURNS), Turns(*REPLY_TURNS)
        # By process, since a forked child inherits a pool without its threads.
        self._threads: dict[int, ThreadPoolExecutor] = {}

    async def serve(self, endpoint: Endpoint, scope: Scope, receive: Receive, send: Send) -> None:
        arrival: Arrival = scope[ARRIVAL]
        arrival.route, session = endpoint.function.__name__, arrival.session
        assert session is not None
        with (
            Turn(self._transfers, session.caller, session.shard) as transfer,
            Turn(self._replies, session.caller) as replying,
        ):
            try:
                order, body = _order_of(endpoint, scope, session), Intake(receive, transfer, arrival.flow)
                if endpoint.takes_body:
                    await body.read(declared_size(scope["headers"]), self._max_body)
                reply = None if body.size > PIECE else await self._in_worker(order, body, arrival, session, replying)
                if is_heavy := reply is None:
                    # Its reply may be large, and must have room from the moment that it exists.
                    await transfer.take()
                    reply = await self._as_heavy(order, body, arrival, session)
                del body
            except Error as error:
                reply, is_heavy = reply_to(error), False
            assert reply is not None
            await send_reply(reply, send, arrival.flow, transfer if is_heavy else replying)

    async def _in_worker(
        self, order: Order, body: Intake, arrival: Arrival, session: Session, replying: Turn
    ) -> HttpReply | None:
        """Tries the tiers before the heavy one. None if the call is too much for them."""
        subject, tier, reply = (session.caller, arrival.route), max(order.endpoint.first_tier, self._lowest_tier), None
        is_write = order.endpoint.need is Need.WRITE
        # On a cluster the work is a node's, so the processor time spent here says nothing about it.
        may_try_again = not (is_write or session.is_remote)
        with Turn(self._writes if is_write else self._reads, session.caller, session.shard) as turn:
            while reply is None and tier is not Tier.HEAVY and not self._overruns.is_over(subject):
                was_held_up = False
                if tier is Tier.INLINE:
                    reply, seconds = _timed(order, body.pieces, session, tier)
                else:
                    await turn.take()
                    # Earlier calls may have overrun while this one was waiting.
                    if self._overruns.is_over(subject):
                        break
                    # The whole process counts, since a spread collection is searched in other threads.
                    due, used = time.monotonic() + SEARCH_SECONDS_IN[tier], time.process_time()
                    reply, seconds = await turn.spend_on(self._in_thread(order, body, session, tier))
                    was_held_up = time.monotonic() >= due and time.process_time() - used <= BRIEF_SECONDS
                arrival.seconds += seconds
                self._overruns.note(subject, seconds)
                # A busy machine can keep a brief search from the processor until its time is up. On such a machine a
                # helper, with its low priority, takes many seconds to start.
                if was_held_up and may_try_again:
                    may_try_again = False
                else:
                    tier = Tier(tier + 1)
            # A write has been made by now, so it must not be refused for want of a turn.
            if reply is not None and reply.size > PIECE and not is_write:
                await replying.take()
        return reply

    async def _as_heavy(self, order: Order, body: Intake, arrival: Arrival, session: Session) -> HttpReply | None:
        with Turn(self._heavy, session.caller, session.shard) as turn:
            await turn.take()
            # A page that searches as its user types gives up most of its calls.
            if order.endpoint.need is not Need.WRITE and await body.has_client_left():
                raise ClientDisconnect
            reply, seconds = await turn.spend_on(
                self._in_thread(order, body, session, Tier.HEAVY)
                if self._helpers is None
                else self._helpers.perform(order, body.pieces, session, arrival.flow)
            )
        arrival.seconds += seconds
        self._overruns.note_elsewhere((session.caller, arrival.route), seconds)
        return reply

    def _in_thread(
        self, order: Order, body: Intake, session: Session, tier: Tier
    ) -> Future[tuple[HttpReply | None, float]]:
        if (threads := self._threads.get(pid := os.getpid())) is None:
            # There is a thread for every turn, and none of them is taken from a host's own routes.
            most = self._read_turns[0] + WRITE_TURNS[0] + HEAVY_TURNS[0]
            threads = self._threads[pid] = ThreadPoolExecutor(most, "keyrange-service")
        return threads.submit(copy_context().run, _timed, order, body.pieces, session, tier)


def _order_of(endpoint: Endpoint, scope: Scope, session: Session) -> Order:
    # A host that has mounted the app may have put parameters of its own among these.
    names = {name: decoded_name(name, scope["path_params"][name]) for name in endpoint.path_names}
    if "" in names.values():
        # Browsers and proxies rewrite "." and ".." in a path, and a host's router matches no path with a newline.
        names = {name: given or query_fields(scope["query_string"]).get(name, "") for name, given in names.items()}
    endpoint.require_rights(session, names)
    return Order(endpoint, names, scope["query_string"])
