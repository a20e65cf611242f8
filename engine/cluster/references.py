"""The pickles of what belongs to a connected store.

Its tenants, tables and collections lead to its shards, so it is the shards that refer to the connection.
Each carries the newest sequence that it has seen, so that a worker reads what was written before it was given its task.
"""

import os
import pickle
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from keyrange.abstract import AbstractStore
from keyrange.cluster.client.analytics import close_recorders, flush_recorders
from keyrange.cluster.client.remote import RemoteShard
from keyrange.cluster.link import Link
from keyrange.references import Recipe, SharedOpening, StoreOrigin, by_reference, shared_opening

# The options of nats-py that name files.
FILE_OPTIONS = "user_credentials", "nkeys_seed"


def connection_arguments(
    servers: str | Sequence[str], cluster: str, timeout: float, options: Mapping[str, Any]
) -> dict[str, Any]:
    """The arguments of `connect`, in a form that means the same in any working directory."""
    files = {name: _absolute(options[name]) for name in FILE_OPTIONS if name in options}
    return {"servers": servers, "cluster": cluster, "timeout": timeout, **options, **files}


def _absolute(files: Any) -> Any:
    if type(files) is tuple:
        return tuple(map(_absolute, files))
    return os.path.abspath(files) if isinstance(files, str | os.PathLike) else files


class Connector:
    """A connection, and how to make it again."""

    def __init__(self, reconnect: Callable[[bytes], SharedOpening], arguments: Mapping[str, Any], link: Link) -> None:
        self._reconnect, self._arguments, self.link = reconnect, arguments, link
        self._origin: StoreOrigin | None = None

    def origin(self) -> StoreOrigin:
        self.link.require_open()
        if self._origin is None:
            # As bytes, because an origin is a key, and options need not be hashable.
            try:
                self._origin = StoreOrigin(self._reconnect, (pickle.dumps(self._arguments),))
            except (TypeError, AttributeError, pickle.PicklingError) as error:
                raise TypeError(
                    f"this store cannot be pickled, because an option of its `connect` cannot ({error}); "
                    "connect in each worker instead"
                ) from None
        return self._origin


class ReferableShard(RemoteShard):
    def __init__(self, connector: Connector, number: int) -> None:
        super().__init__(connector.link, number)
        self._connector = connector

    def _recipe(self) -> Recipe:
        return shard_from, (self._connector.origin(), self.number, self.seen)

    def __reduce__(self) -> Recipe:
        return by_reference(self, ReferableShard._recipe)


class SharedConnection(SharedOpening):
    """`lend` makes a store that can be closed without closing `link`."""

    # The connection's thread keeps it alive.
    ends_when_freed = False

    def __init__(self, link: Link, shards: Sequence[RemoteShard], lend: Callable[[], AbstractStore]) -> None:
        self._link, self.shards, self.lend = link, shards, lend

    def is_current(self) -> bool:
        return not self._link.closed

    def settle(self) -> None:
        """A cluster's writes are durable when they return, which leaves the tallies of searches."""
        flush_recorders(self.shards)

    def close(self) -> None:
        close_recorders(self.shards)
        self._link.close()


def store_from(origin: StoreOrigin, seen: Sequence[int]) -> AbstractStore:
    shared: SharedConnection = shared_opening(origin)
    for shard, sequence in zip(shared.shards, seen, strict=True):
        shard.saw(sequence)
    return shared.lend()


def shard_from(origin: StoreOrigin, number: int, seen: int) -> RemoteShard:
    shard: RemoteShard = shared_opening(origin).shards[number]
    shard.saw(seen)
    return shard
