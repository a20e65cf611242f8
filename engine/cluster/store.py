"""`connect` and ConnectedStore: a client of a cluster."""

import pickle
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast

from keyrange.abstract import no_such_tenant
from keyrange.arrow import ArrowData
from keyrange.cluster.client.controls import TenantControls
from keyrange.cluster.client.operating import NodeControls
from keyrange.cluster.client.transfers import DataTransfers
from keyrange.collections.front import Collection
from keyrange.extras import require
from keyrange.meta.names import STORE_PREFIX, tenant_name
from keyrange.references import Recipe, by_reference
from keyrange.tables.abstract import AbstractTable, Pairs
from keyrange.tenancy.access import locate
from keyrange.tenant import Tenant

if TYPE_CHECKING:
    from keyrange.cluster.link import Link
    from keyrange.cluster.references import SharedConnection


def connect(
    servers: str | Sequence[str], *, cluster: str = "keyrange", timeout: float = 20, **nats_options: Any
) -> "ConnectedStore":
    """Connects to a cluster through its NATS servers. A call that gets no answer for `timeout` seconds fails.

    Other options, such as `user_credentials` and `tls`, go to nats-py's `connect`.
    """
    # Imported here, so that the names of this module exist without the extra.
    require("nats", "cluster")
    from keyrange.cluster.link import Link
    from keyrange.cluster.references import connection_arguments

    servers = servers if isinstance(servers, str) else list(servers)
    link = Link(servers, cluster, timeout, nats_options)
    try:
        return ConnectedStore(link, connection_arguments(servers, cluster, timeout, nats_options))
    except BaseException:
        link.close()
        raise


class ConnectedStore(TenantControls, NodeControls, DataTransfers):
    """The tenants of a cluster. It reads its own writes. Threads may share it, and it keeps working after a fork."""

    def __init__(self, link: "Link", arguments: Mapping[str, Any]) -> None:
        """`arguments` are those of `connect`, for pickles."""
        from keyrange.cluster.references import Connector, ReferableShard

        self._opened_link, self._connector = link, Connector(reconnect, arguments, link)
        self._shards = [ReferableShard(self._connector, number) for number in range(len(self._map().holders))]

    @property
    def closed(self) -> bool:
        return self._is_given_back or self._link.closed

    @property
    def shards(self) -> int:
        return len(self._shards)

    def shard_of(self, tenant: str) -> int:
        return self._address(tenant).shard.number

    def shard_of_key(self, key: str) -> int:
        """The shard that is asked about an access key, from its secret or its id. The key need not be valid."""
        return self.shard_of(tenant_name(locate(key)[0]))

    def tenant(self, name: str, create: bool = True) -> Tenant:
        from keyrange.cluster.client.tenant import RemoteTenant

        address = self._address(name)
        if not (create or address.read("exists") or address.read_latest("exists")):
            raise no_such_tenant(name)
        # It is registered as a Tenant, and typed programs written for version 0.1.0 pass it on as one.
        return cast(Tenant, RemoteTenant(self._shards, address))

    def tenants(self) -> list[str]:
        from keyrange.cluster.client.address import Address

        self._require_not_given_back()
        return sorted(name for shard in self._shards for name in Address(shard, STORE_PREFIX).iterate("tenants"))

    def drop_tenant(self, name: str) -> None:
        from keyrange.cluster.client.tenant import drop_tenant

        if not drop_tenant(self._shards, self._address(name)):
            raise no_such_tenant(name)

    def load(self, loads: Iterable[tuple[AbstractTable | Collection, Pairs | ArrowData]]) -> None:
        """Each table's or collection's `load` in turn."""
        self._require_not_given_back()
        for target, pairs in loads:
            target.load(pairs)

    def catch_up(self) -> None:
        """Later reads see every write that any client has finished by now."""
        self._require_not_given_back()
        for shard in self._shards:
            shard.await_stream()

    def close(self) -> None:
        if self._is_borrowed:
            self._is_given_back = True
        else:
            self._close_analytics()
            self._link.close()

    def _share(self) -> "SharedConnection":
        from keyrange.cluster.references import SharedConnection

        return SharedConnection(self._link, self._shards, self._lend)

    def _recipe(self) -> Recipe:
        from keyrange.cluster.references import store_from

        self._require_not_given_back()
        return store_from, (self._connector.origin(), [shard.seen for shard in self._shards])

    def __reduce__(self) -> Recipe:
        return by_reference(self, ConnectedStore._recipe)

    def __repr__(self) -> str:
        return f"<ConnectedStore {self._opened_link.names.cluster!r}>"


def reconnect(arguments: bytes) -> "SharedConnection":
    """Connects to the cluster that a pickle refers to."""
    return connect(**pickle.loads(arguments))._share()  # noqa: SLF001
