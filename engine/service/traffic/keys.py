"""Checking a request's key and counting the request, without holding up the event loop for a lock or the network."""

import asyncio
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from keyrange import AbstractStore, AbstractTenant, ConnectedStore, NotFoundError, UnavailableError
from keyrange.caches import remember
from keyrange.service import bounds
from keyrange.service.sessions import Session
from keyrange.service.traffic.turns import Turn, Turns

CACHED_KEYS = 4096
# How long a call is tried again while another process has the rates locked; and the least and the most between tries.
LOCK_SECONDS, SHORTEST_PAUSE, LONGEST_PAUSE = 1.0, 0.001, 0.1

Result = TypeVar("Result")


async def patiently(session: Session, call: Callable[[], Result]) -> Result:
    """For a call that raises in the place of waiting: for the lock on the rates, or for a cluster's word on a key."""
    started = time.monotonic()
    while True:
        try:
            return call()
        except UnavailableError as error:
            waited = time.monotonic() - started
            if not error.contended or waited > (bounds.TURN_SECONDS if session.is_remote else LOCK_SECONDS):
                raise
        await asyncio.sleep(min(SHORTEST_PAUSE + waited / 4, LONGEST_PAUSE))


class Sessions:
    """The sessions, by secret. Only the event loop's thread may use this."""

    def __init__(self, store: AbstractStore) -> None:
        self._store, self.is_remote = store, isinstance(store, ConnectedStore)
        self._open: dict[str, Session] = {}
        self._lookups = Turns(*bounds.LOOKUP_TURNS)
        # By process, since a forked child inherits a pool without its threads.
        self._threads: dict[int, ThreadPoolExecutor] = {}

    async def find(self, secret: str) -> Session | None:
        try:
            if (session := self._open.get(secret)) is not None:
                await patiently(session, session.tenant.check_access)
                return session
            tenant = await self._look_up(secret) if self.is_remote and secret else self._store.authenticate(secret)
        except NotFoundError:
            self._open.pop(secret, None)
            return None
        return self._open.get(secret) or remember(self._open, secret, Session(tenant, self._store), CACHED_KEYS)

    async def _look_up(self, secret: str) -> AbstractTenant:
        """Turns go by the tenant that a secret names, so that one tenant's wrong keys do not hold up the others'."""
        assert isinstance(self._store, ConnectedStore)
        shard = self._store.shard_of_key(secret) if self._store.shards > 1 else None
        with Turn(self._lookups, tuple(secret.split(".", 2)[:2]), shard) as turn:
            await turn.take()
            if (session := self._open.get(secret)) is not None:
                return session.tenant
            if (threads := self._threads.get(pid := os.getpid())) is None:
                threads = self._threads[pid] = ThreadPoolExecutor(bounds.LOOKUP_TURNS[0], "keyrange-keys")
            return await turn.spend_on(threads.submit(self._store.authenticate, secret))
