"""A request to a route under /v1/: its rights, its body, its lane and its reply."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

from starlette.requests import ClientDisconnect, Request
from starlette.types import Receive, Scope, Send

from keyrange import Error
from keyrange.service.bounds import HEAVY_TURNS, LIGHT_TURNS, PIECE, TRANSFER_TURNS
from keyrange.service.operations import SEARCH_SECONDS_IN, Lane, Need, Operation, Order, perform
from keyrange.service.paths import decoded_name
from keyrange.service.replies import Reply, reply_to
from keyrange.service.sessions import Session
from keyrange.service.traffic.admission import VISIT, Visit
from keyrange.service.traffic.helpers import Helpers
from keyrange.service.traffic.overruns import Overruns
from keyrange.service.traffic.transfers import Intake, declared_size, send_reply
from keyrange.service.traffic.turns import Turn, Turns


def _timed(order: Order, pieces: list[bytes], session: Session, lane: Lane) -> tuple[Reply | None, float]:
    """As `perform`, with the processor time that it took. Waiting for the disk or a lock delays no other call."""
    started = time.thread_time()
    return perform(order, b"".join(pieces), session, lane), time.thread_time() - started


class Dispatcher:
    def __init__(self, helpers: Helpers | None, max_body: int) -> None:
        self._helpers, self._max_body, self._overruns = helpers, max_body, Overruns()
        heavy_turns = HEAVY_TURNS if helpers is None else (helpers.most, HEAVY_TURNS[1])
        self._light, self._heavy, self._transfers = Turns(*LIGHT_TURNS), Turns(*heavy_turns), Turns(*TRANSFER_TURNS)
        # There is a thread for every turn, and none of them is taken from a host's own routes.
        self._threads = ThreadPoolExecutor(LIGHT_TURNS[0] + HEAVY_TURNS[0], "keyrange-service")

    async def serve(self, operation: Operation, scope: Scope, receive: Receive, send: Send) -> None:
        visit: Visit = scope[VISIT]
        visit.route, session = operation.function.__name__, visit.session
        assert session is not None
        with Turn(self._transfers, session.caller) as transfer:
            try:
                order, body = _order_of(operation, scope, session), Intake(receive, transfer)
                if operation.takes_body:
                    await body.read(declared_size(scope["headers"]), self._max_body)
                reply = None if body.size > PIECE else await self._in_worker(order, body, visit, session, transfer)
                if reply is None:
                    # Its reply may be large, and must have room from the moment that it exists.
                    await transfer.take()
                    reply = await self._as_heavy(order, body, session, Request(scope, receive))
                del body
            except Error as error:
                reply = reply_to(error)
            await send_reply(reply, send, transfer)

    async def _in_worker(
        self, order: Order, body: Intake, visit: Visit, session: Session, transfer: Turn
    ) -> Reply | None:
        """Tries the lanes before the heavy one. None if the call is too much for them."""
        subject, lane, reply = (session.caller, visit.route), order.operation.first_lane, None
        with Turn(self._light, session.caller) as turn:
            while reply is None and lane is not Lane.HEAVY and not self._overruns.is_over(subject):
                if lane is Lane.INLINE:
                    reply, seconds = _timed(order, body.pieces, session, lane)
                else:
                    await turn.take()
                    # Earlier calls may have overrun while this one was waiting.
                    if self._overruns.is_over(subject):
                        break
                    reply, seconds = await self._in_thread(order, body, session, lane)
                visit.seconds += seconds
                # Searches that run side by side each get only a part of the time that they wear out together.
                self._overruns.note(subject, max(seconds, SEARCH_SECONDS_IN[lane]) if reply is None else seconds)
                lane = Lane(lane + 1)
            if reply is not None and reply.size > PIECE:
                await transfer.take()
        return reply

    async def _as_heavy(self, order: Order, body: Intake, session: Session, request: Request) -> Reply:
        with Turn(self._heavy, session.caller) as turn:
            await turn.take()
            # A page that searches as its user types gives up most of its calls.
            if order.operation.need is not Need.WRITE and await request.is_disconnected():
                raise ClientDisconnect
            if self._helpers is not None:
                return await self._helpers.perform(order, body.pieces, session)
            reply, _ = await self._in_thread(order, body, session, Lane.HEAVY)
            assert reply is not None
            return reply

    async def _in_thread(self, order: Order, body: Intake, session: Session, lane: Lane) -> tuple[Reply | None, float]:
        run = asyncio.get_running_loop().run_in_executor
        return await run(self._threads, copy_context().run, _timed, order, body.pieces, session, lane)


def _order_of(operation: Operation, scope: Scope, session: Session) -> Order:
    # A host that has mounted the app may have put parameters of its own among these.
    names = {name: decoded_name(name, scope["path_params"][name]) for name in operation.path_names}
    operation.require_rights(session, names)
    return Order(operation, names, scope["query_string"])
