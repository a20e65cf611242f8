"""Middleware for every request: whose it is, whether it is within that tenant's rate, and how long it took."""

import re
import time
from collections.abc import Callable

from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from keyrange import Error, NotFoundError, RateLimitedError
from keyrange.service import bounds
from keyrange.service.metrics import Metrics
from keyrange.service.paths import split_root, still_encoded
from keyrange.service.replies import HttpReply, reply_to, unauthorized
from keyrange.service.sessions import Session
from keyrange.service.traffic.keys import Sessions, patiently
from keyrange.service.traffic.pacing import Flow, Pacing
from keyrange.service.traffic.transfers import declared_size, send_reply

ARRIVAL = "keyrange.arrival"
# Noted in the metrics for a call whose client left before there was an answer, as nginx does.
CLIENT_LEFT = 499
# A call with a wrong key is paced as if it took this much longer. Nobody is served by answering many.
UNAUTHORIZED_SECONDS = 0.0005
# What some clients make of …/records/.. before they send it. Redirecting that delete would drop the collection.
COLLECTION_WITH_SLASH = re.compile("/v1/collections/[^/]+/")


class Arrival:
    """What is known of a request. `seconds` is the processor time that it has taken."""

    flow: Flow
    session: Session | None = None
    refusal: Error | None = None
    route, status, seconds = "none", 500, 0.0


def _bearer(scope: Scope) -> str:
    for name, value in scope["headers"]:
        if name == b"authorization":
            scheme, _, secret = value.decode("latin-1").partition(" ")
            return str(secret.strip()) if scheme.lower() == "bearer" else ""
    return ""


async def _count(session: Session) -> None:
    try:
        await patiently(session, session.tenant.count_request)
    except NotFoundError:
        raise unauthorized() from None


def _keyless_caller(path: str, scope: Scope) -> str:
    """Callers without a key share a flow for each kind of call, so that wrong keys delay no probe and no preflight."""
    return path if path in ("/health", "/metrics") else "preflight" if scope["method"] == "OPTIONS" else "other"


def _too_many_calls() -> RateLimitedError:
    return RateLimitedError(f"a caller is limited to {bounds.OPEN_CALLS} open calls in each worker", 1)


class Admission:
    """`for_browsers` adds CORS to an app. It goes around the refusals too, or a page could not read them."""

    def __init__(
        self, app: ASGIApp, sessions: Sessions, metrics: Metrics, for_browsers: Callable[[ASGIApp], ASGIApp]
    ) -> None:
        self._app, self._sessions, self._metrics, self._pacing = app, sessions, metrics, Pacing()
        self._answer = for_browsers(self._pass_or_refuse)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, arrival, (root, path) = time.perf_counter(), Arrival(), split_root(scope)
        needs_key, is_head = path.startswith("/v1/"), scope["method"] == "HEAD"
        routed = {
            **scope,
            ARRIVAL: arrival,
            "method": "GET" if is_head else scope["method"],
            "root_path": root,
            "path": root + (still_encoded(scope, root, path) if needs_key else path),
        }

        async def noting_status(message: Message) -> None:
            arrival.status = message.get("status", arrival.status)
            await send({**message, "body": b""} if is_head and "body" in message else message)

        if needs_key:
            await self._identify(arrival, scope)
            if scope["method"] == "DELETE" and COLLECTION_WITH_SLASH.fullmatch(routed["path"], len(root)):
                arrival.refusal = arrival.refusal or NotFoundError("give the id `..` as records/?id=..")
        # A long path or a wrong key takes time too. Waiting for a cluster does not, and cannot be told from that.
        arrival.seconds = 0.0 if self._sessions.is_remote else time.perf_counter() - started
        caller = _keyless_caller(path, scope) if arrival.session is None else arrival.session.caller
        flow = arrival.flow = self._pacing.note_call(caller, is_tenant=arrival.session is not None)
        try:
            await self._admit(arrival, scope)
            flow.open_calls += 1
            try:
                await self._answer(routed, receive, noting_status)
            finally:
                flow.open_calls -= 1
        except ClientDisconnect:
            # Nobody reads it, but a host's middleware takes a call without an answer for a failure.
            await send_reply(HttpReply(CLIENT_LEFT), noting_status, flow)
        finally:
            flow.note_cost(arrival.seconds + UNAUTHORIZED_SECONDS * (arrival.status == 401))
            if needs_key and (arrival.session or scope["method"] != "OPTIONS"):
                self._metrics.note_request(arrival.route, arrival.status, time.perf_counter() - started)

    async def _identify(self, arrival: Arrival, scope: Scope) -> None:
        try:
            arrival.session = await self._sessions.find(_bearer(scope))
        except Error as error:
            arrival.refusal = error
        else:
            arrival.refusal = unauthorized() if arrival.session is None else None

    async def _admit(self, arrival: Arrival, scope: Scope) -> None:
        """Even a call that will be refused waits, or its client would be back at once with the next."""
        flow = arrival.flow
        # The server may hold the first few hundred kB of each waiting call's body.
        has_large_body = declared_size(scope["headers"]) > bounds.PIECE
        try:
            if flow.waiting_calls >= (bounds.OPEN_CALLS if has_large_body else bounds.WAITING_CALLS):
                raise _too_many_calls()
            await flow.wait_to_start()
            if flow.open_calls >= bounds.OPEN_CALLS:
                raise _too_many_calls()
            if arrival.session is not None:
                await _count(arrival.session)
        except Error as error:
            arrival.refusal = error

    async def _pass_or_refuse(self, scope: Scope, receive: Receive, send: Send) -> None:
        arrival: Arrival = scope[ARRIVAL]
        if arrival.refusal is None:
            await self._app(scope, receive, send)
        else:
            await send_reply(reply_to(arrival.refusal), send, arrival.flow)
