"""Middleware for every request under /v1/: it checks the access key and the body's size, and times the request."""

import time

from fastapi import Request, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from keyrange import Error
from keyrange.service.metrics import Metrics
from keyrange.service.replies import on_store_error, refusal
from keyrange.service.sessions import Sessions

MAX_BODY = 8 << 20


def _bearer(scope: Scope) -> str:
    for name, value in scope["headers"]:
        if name == b"authorization":
            scheme, _, secret = value.decode("latin-1").partition(" ")
            return str(secret.strip()) if scheme.lower() == "bearer" else ""
    return ""


class Admission:
    def __init__(self, app: ASGIApp, sessions: Sessions, metrics: Metrics, max_body: int) -> None:
        self._app, self._sessions, self._metrics, self._max_body = app, sessions, metrics, max_body

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not scope["path"].removeprefix(scope.get("root_path", "")).startswith("/v1/"):
            return await self._app(scope, receive, send)
        started, status, outer_route = time.perf_counter(), 500, scope.get("route")

        async def noting_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            refused = await self._admit(scope, receive, noting_status)
            if refused is not None:
                await refused(scope, receive, noting_status)
        finally:
            route = scope.get("route")
            name = "none" if route is None or route is outer_route else route.name
            self._metrics.requests(name, status).observe(time.perf_counter() - started)

    async def _admit(self, scope: Scope, receive: Receive, send: Send) -> Response | None:
        try:
            session = scope["keyrange.session"] = self._sessions.find(_bearer(scope))
        except Error as error:
            return await on_store_error(Request(scope), error)
        if session is None:
            challenge = {"WWW-Authenticate": "Bearer"}
            return refusal(401, "unauthorized", "send a valid access key as `Authorization: Bearer KEY`", challenge)
        if scope["method"] != "GET":
            body = await self._body(scope, receive)
            if body is None:
                return refusal(413, "too_large", f"a body is limited to {self._max_body:,} bytes", limit=self._max_body)
            receive = _replaying(body, receive)
        async with session.turns:
            await self._app(scope, receive, send)
        return None

    async def _body(self, scope: Scope, receive: Receive) -> list[Message] | None:
        """Reads the whole body, as the messages that it came in. None if it is too large."""
        declared = dict(scope["headers"]).get(b"content-length", b"")
        if declared.isdigit() and (len(declared) > 18 or int(declared) > self._max_body):
            return None
        messages, size = [], 0
        while size <= self._max_body:
            messages.append(await receive())
            size += len(messages[-1].get("body", b""))
            if not messages[-1].get("more_body"):
                break
        return messages if size <= self._max_body else None


def _replaying(messages: list[Message], receive: Receive) -> Receive:
    messages.reverse()

    async def replay() -> Message:
        return messages.pop() if messages else await receive()

    return replay
