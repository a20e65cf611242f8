"""The part of ConnectedStore that sets what tenants may do."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, cast

from keyrange.cluster.client.opening import ClusterOpening, left_out
from keyrange.errors import NotFoundError
from keyrange.meta.names import tenant_name
from keyrange.tenancy import access
from keyrange.tenancy.quota import RATES, SIZES, Quota, limits_of
from keyrange.tenancy.rights import checked_rights
from keyrange.tenant import Tenant

if TYPE_CHECKING:
    from keyrange.cluster.client.address import Address


def _row_of(keyed: "Address", digest: bytes) -> Any:
    """A replica may lag, so a key that seems missing is looked for again on one with every write."""
    # Nodes of version 0.1.0 would not answer, and no shard has a key while they can follow it.
    if keyed.shard.now():
        try:
            return keyed.read("authenticate", keyed.permit, digest)
        except NotFoundError:
            pass
    keyed.shard.catch_up()
    if not keyed.shard.now():
        keyed._replace(permit=None).read("exists")
        if not keyed.shard.now():
            raise access.unknown_key()
    try:
        return keyed.read("authenticate", keyed.permit, digest)
    except NotFoundError:
        raise access.unknown_key() from None


class TenantControls(ClusterOpening):
    def set_quota(self, tenant: str, quota: Quota | None) -> None:
        from keyrange.cluster.client.standing import change_standing

        limits = limits_of(quota)
        # A field added by a subclass of Quota has no effect, and a node would take it for a later release's limit.
        known = {name: limits[name] for name in (*SIZES, *RATES) if name in limits}
        change_standing(self._address(tenant), "set_quota", known)

    def set_analytics(self, tenant: str, enabled: bool) -> None:
        from keyrange.cluster.client.analytics import flush_searches

        flush_searches(address := self._address(tenant))
        address.write("set_analytics", bool(enabled))

    def _close_analytics(self) -> None:
        from keyrange.cluster.client.analytics import close_recorders

        close_recorders(self._shards)

    def create_access_key(
        self,
        tenant: str,
        readonly: bool = False,
        *,
        label: str | None = None,
        search_only: bool = False,
        collections: Iterable[str] | None = None,
        columns: Iterable[str] | None = None,
        expires: datetime | timedelta | None = None,
    ) -> str:
        """The secret is made here, and only its hash is sent."""
        rights, address = checked_rights(readonly, search_only, collections, columns, expires), self._address(tenant)
        secret, name, row = access.new_key(address.prefix, rights, label)
        address.write("create_key", name, row)
        return secret

    def access_keys(self, tenant: str) -> list[access.AccessKey]:
        return access.keys_in(self._address(tenant).read_latest("access_keys"))

    def authenticate(self, secret: str) -> Tenant:
        from keyrange.cluster.client.tenant import RemoteTenant
        from keyrange.narrow.tenant import NarrowTenant

        self._link.require_open()
        prefix, name = access.locate(secret)
        keyed = self._address(tenant_name(prefix))._replace(permit=name)
        rights = access.rights_in(_row_of(keyed, access.digest_of(secret)))
        whole = cast(Tenant, RemoteTenant(self._shards, keyed._replace(readonly=rights.readonly), rights))
        return cast(Tenant, NarrowTenant(whole, rights)) if rights.is_narrow else whole

    def revoke_access_key(self, key: str) -> None:
        from keyrange.cluster.client.standing import change_standing

        prefix, name = access.locate(key)
        change_standing(self._address(tenant_name(prefix)), "revoke_key", name)

    def catch_up_with(self, tenant: str, timeout: float | None = None) -> None:
        """As `catch_up`, for one tenant. It asks only that one's shard, until a spread collection of it is opened."""
        from keyrange.cluster.client.standing import standings_of

        address = self._address(tenant)
        for shard in self._shards if address.prefix in standings_of(address).with_spread else [address.shard]:
            shard.catch_up(timeout)

    set_history = left_out("histories of changes")
