"""/health and /metrics, which need no key."""

import asyncio
from collections.abc import Callable
from time import monotonic, thread_time

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST

from keyrange import AbstractStore, ClosedError, Error
from keyrange.service.answers import HealthReport
from keyrange.service.metrics import Metrics
from keyrange.service.replies import HttpReply, json_reply, reply_to

# Anyone can ask, so making one of these answers takes at most this share of the worker's time.
SHARE = 0.02
# But no answer is older, and none is put off for longer, than this many seconds.
LONGEST_WAIT = 1.0


class Rationed:
    """Makes an answer in a thread, one at a time, for all who have asked meanwhile.

    Whoever asks too soon after the last one gets that again if it `may_be_old`, and otherwise waits.
    """

    def __init__(self, make: Callable[[], HttpReply], *, may_be_old: bool) -> None:
        self._make, self._may_be_old, self._due = make, may_be_old, 0.0
        self._latest: asyncio.Task[HttpReply] | None = None

    async def response(self) -> Response:
        latest = self._latest
        if latest is None or not self._will_do(latest):
            latest = self._latest = asyncio.create_task(self._made_when_due())
        return (latest.result() if latest.done() else await asyncio.shield(latest)).as_response()

    def _will_do(self, latest: asyncio.Task[HttpReply]) -> bool:
        if not latest.done():
            return latest.get_loop() is asyncio.get_running_loop()
        return self._may_be_old and monotonic() < self._due and not latest.cancelled()

    async def _made_when_due(self) -> HttpReply:
        await asyncio.sleep(self._due - monotonic())
        return await asyncio.to_thread(self._made)

    def _made(self) -> HttpReply:
        started = thread_time()
        try:
            return self._make()
        except Error as error:
            return reply_to(error)
        finally:
            self._due = monotonic() + min(LONGEST_WAIT, (thread_time() - started) / SHARE)


def _health(store: AbstractStore) -> HttpReply:
    """Only kinds and numbers, since a problem's message names tenants and files."""
    health, lag = store.health(), store.lag
    content: dict[str, object] = {"status": "ok" if health.ok else "degraded" if health.serving else "unavailable"}
    if not health.ok:
        content["problems"] = health.counts
    if lag is not None:
        content["lag"] = round(lag, 3)
    return json_reply(content, 200 if health.serving else 503)


def monitoring_routes(store: AbstractStore, metrics: Metrics) -> APIRouter:
    router = APIRouter(tags=["operation"])
    healths = Rationed(lambda: _health(store), may_be_old=True)
    scrapes = Rationed(
        lambda: HttpReply(200, {"content-type": CONTENT_TYPE_LATEST}, [metrics.text()]), may_be_old=False
    )

    @router.get("/health", responses={200: {"model": HealthReport}, 503: {"description": "No tenant can be served."}})
    async def health() -> Response:
        """It stays 200 while the sound tenants are served. `engine verify` says whose the damage is."""
        if store.closed:
            raise ClosedError("the store is closed")
        return await healths.response()

    @router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
    async def prometheus_metrics() -> Response:
        return await scrapes.response()

    return router
