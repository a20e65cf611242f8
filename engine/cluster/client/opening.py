"""What the parts of ConnectedStore share. Like them, it can be imported without NATS."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NoReturn

from keyrange.abstract import AbstractStore
from keyrange.meta.names import tenant_prefix

if TYPE_CHECKING:
    from keyrange.cluster.client.address import Address
    from keyrange.cluster.client.remote import RemoteShard
    from keyrange.cluster.link import Link
    from keyrange.cluster.nodemap import NodeMap


def left_out(what: str) -> Callable[..., NoReturn]:
    def refuse(*_: object, **__: object) -> NoReturn:
        from keyrange.cluster.client.address import not_offered

        raise not_offered(what)

    return refuse


class ClusterOpening(AbstractStore):
    _opened_link: "Link"
    _shards: Sequence["RemoteShard"]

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
