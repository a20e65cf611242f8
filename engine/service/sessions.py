"""The handles that an access key has opened, kept between its requests."""

import asyncio
from typing import Annotated
from weakref import WeakValueDictionary

from fastapi import Depends, Path, Request

from keyrange import AbstractStore, AbstractTenant, Collection, NotFoundError
from keyrange.caches import remember

CACHED_KEYS, CACHED_COLLECTIONS = 4096, 32
# Requests of one tenant that run at once, so that its slow calls cannot take all of a worker's threads.
CALLS_AT_ONCE = 8


class Session:
    def __init__(self, tenant: AbstractTenant, turns: asyncio.Semaphore) -> None:
        self.tenant, self.turns = tenant, turns
        self._collections: dict[str, Collection] = {}

    def known_collection(self, name: str) -> Collection | None:
        """The handle from an earlier request, if any. Its collection may have been dropped since."""
        return self._collections.get(name)

    def collection(self, name: str) -> Collection:
        """Opens the collection anew each time, since the name may have gone to another collection."""
        self._collections.pop(name, None)
        opened = self.tenant.collection(name)
        remember(self._collections, name, opened, CACHED_COLLECTIONS)
        return opened


class Sessions:
    """The sessions, by secret. Only the event loop's thread may use this."""

    def __init__(self, store: AbstractStore) -> None:
        self._store = store
        self._open: dict[str, Session] = {}
        # By tenant, shared by all of its keys for as long as one of them has a session.
        self._turns: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()

    def find(self, secret: str) -> Session | None:
        try:
            if (session := self._open.get(secret)) is not None:
                session.tenant.check_access()
                return session
            tenant = self._store.authenticate(secret)
        except NotFoundError:
            self._open.pop(secret, None)
            return None
        turns = self._turns.setdefault(tenant.name, asyncio.Semaphore(CALLS_AT_ONCE))
        return remember(self._open, secret, Session(tenant, turns), CACHED_KEYS)


def session_of(request: Request) -> Session:
    session: Session = request.scope["keyrange.session"]
    return session


async def _session(request: Request) -> Session:
    return session_of(request)


Caller = Annotated[Session, Depends(_session)]
CollectionName = Annotated[str, Path(examples=["places"])]
