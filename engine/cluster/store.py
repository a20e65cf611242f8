"""`connect` and ConnectedStore: a client of a cluster."""

import pickle
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, cast

from keyrange.abstract import AbstractStore, no_such_tenant
from keyrange.arrow import ArrowData
from keyrange.cluster.replicastatus import SERVING, ReplicaStatus
from keyrange.collections.front import Collection
from keyrange.errors import InvalidInputError, NotFoundError, UnavailableError
from keyrange.extras import require
from keyrange.meta.names import STORE_PREFIX, tenant_prefix
from keyrange.references import Recipe, by_reference
from keyrange.tables.abstract import AbstractTable, Pairs
from keyrange.tenancy.quota import RATES, SIZES, Quota, limits_of
from keyrange.tenant import Tenant

if TYPE_CHECKING:
    from keyrange.cluster.client.remote import Address
    from keyrange.cluster.link import Link
    from keyrange.cluster.nodemap import NodeMap
    from keyrange.cluster.references import SharedConnection


DRAIN_POLL_SECONDS = 0.2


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


def _left_out(what: str) -> Callable[..., NoReturn]:
    def refuse(*_: object, **__: object) -> NoReturn:
        from keyrange.cluster.client.remote import not_offered

        raise not_offered(what)

    return refuse


class ConnectedStore(AbstractStore):
    """The tenants of a cluster. It reads its own writes. Threads may share it, and it keeps working after a fork."""

    def __init__(self, link: "Link", arguments: Mapping[str, Any]) -> None:
        """`arguments` are those of `connect`, for pickles."""
        from keyrange.cluster.references import Connector, ReferableShard

        self._opened_link, self._connector = link, Connector(reconnect, arguments, link)
        self._shards = [ReferableShard(self._connector, number) for number in range(len(self._map().holders))]

    @property
    def _link(self) -> "Link":
        self._require_not_given_back()
        return self._opened_link

    def _map(self) -> "NodeMap":
        from keyrange.cluster.nodemap import read_map
        from keyrange.cluster.registry import Registry

        return read_map(self._link, Registry(self._link))[0]

    def _address(self, tenant: str) -> "Address":
        from keyrange.cluster.client.tenant import address_of

        self._link.require_open()
        return address_of(self._shards, tenant_prefix(tenant))

    @property
    def closed(self) -> bool:
        return self._is_given_back or self._link.closed

    @property
    def shards(self) -> int:
        return len(self._shards)

    def shard_of(self, tenant: str) -> int:
        return self._address(tenant).shard.number

    def tenant(self, name: str, create: bool = True) -> Tenant:
        from keyrange.cluster.client.tenant import RemoteTenant

        address = self._address(name)
        if not (create or address.read("exists") or address.read_latest("exists")):
            raise no_such_tenant(name)
        # It is registered as a Tenant, and typed programs written for version 0.1.0 pass it on as one.
        return cast(Tenant, RemoteTenant(self._shards, address))

    def tenants(self) -> list[str]:
        from keyrange.cluster.client.remote import Address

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

    def set_quota(self, tenant: str, quota: Quota | None) -> None:
        """Only limits on sizes are offered: a rate depends on a clock, and replicas would disagree."""
        limits = limits_of(quota)
        if limits.keys() & RATES:
            _left_out("quotas on rates")()
        # A field added by a subclass of Quota has no effect, and a node would take it for a later release's limit.
        self._address(tenant).write("set_quota", {name: limits[name] for name in SIZES if name in limits})

    def catch_up(self) -> None:
        """Later reads see every write that any client has finished by now."""
        self._require_not_given_back()
        for shard in self._shards:
            shard.catch_up()

    def status(self) -> list[ReplicaStatus]:
        """The status of each copy of each shard."""
        from keyrange.cluster.status import replica_statuses

        return replica_statuses(self._link, self._map())

    def drain(self, node: str, timeout: float | None = None) -> None:
        """Takes a node, running or dead, out of the cluster. Returns once others serve its shards."""

        from keyrange.cluster.nodemap import change_map
        from keyrange.cluster.registry import Registry

        before = self._map()
        if node not in before.nodes:
            raise NotFoundError(f"the cluster has no node {node!r}; it has {', '.join(before.nodes)}")

        def without_it(now: "NodeMap | None") -> "NodeMap":
            if not (staying := set((now or before).nodes) - {node}):
                raise InvalidInputError("the last node cannot be drained")
            return (now or before).on(staying)

        change_map(Registry(self._link), without_it)
        started = time.monotonic()
        while any(each.status != SERVING and each.node not in before.holders[each.shard] for each in self.status()):
            if timeout is not None and time.monotonic() - started > timeout:
                raise UnavailableError(f"the shards of {node!r} are still moving, and will go on")
            time.sleep(DRAIN_POLL_SECONDS)

    flush = compact = verify = stats = layout = backup = _left_out("upkeep of files, which each node does itself")
    reclaim = health = metrics = survey = flush
    create_access_key = access_keys = authenticate = revoke_access_key = _left_out("access keys")
    export_tenant = import_tenant = _left_out("exports")
    set_analytics = _left_out("search analytics")
    set_history = _left_out("histories of changes")
    reshard = plan_reshard = _left_out("a change in the number of shards")

    def close(self) -> None:
        if self._is_borrowed:
            self._is_given_back = True
        else:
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
