"""The handles that an access key has opened, kept between its requests."""

import asyncio
from typing import Annotated
from weakref import WeakValueDictionary

from fastapi import Depends, Path, Request

from keyrange import Collection, NotFoundError, Tenant
from keyrange.caches import remember
from keyrange.collections.local import LocalCollection
from keyrange.localstore import LocalStore

CACHED_KEYS, CACHED_COLLECTIONS = 4096, 32
# So that one tenant's slow calls cannot take all of a worker's threads.
CALLS_AT_ONCE = 8


class Session:
    def __init__(self, tenant: Tenant, turns: asyncio.Semaphore) -> None:
        self.tenant, self.turns = tenant, turns
        self._collections: dict[str, Collection] = {}
        self._last: Collection | None = None

    def require_key(self) -> None:
        """Raises once the key is revoked. That is a write to the tenant, so without any there is no need to look."""
        if type(self._last) is not LocalCollection or not self._last._is_unchanged():
            self.tenant._scope.snapshot()

    def known_collection(self, name: str) -> Collection | None:
        return self._collections.get(name)

    def collection(self, name: str) -> Collection:
        """Opened anew each time, since the name may have gone to another collection."""
        self._collections.pop(name, None)
        opened = self.tenant.collection(name)
        self._last = remember(self._collections, name, opened, CACHED_COLLECTIONS)
        return opened


class Sessions:
    """For the event loop's thread."""

    def __init__(self, store: LocalStore) -> None:
        self._store = store
        self._open: dict[str, Session] = {}
        # By tenant, shared by all of its keys for as long as one of them has a session.
        self._turns: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()

    def find(self, secret: str) -> Session | None:
        try:
            if (session := self._open.get(secret)) is not None:
                session.require_key()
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
