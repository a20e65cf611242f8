"""The part of ConnectedStore that sets what tenants may do."""

from typing import TYPE_CHECKING

from keyrange.cluster.client.opening import ClusterOpening, left_out
from keyrange.tenancy.quota import RATES, SIZES, Quota, limits_of

if TYPE_CHECKING:
    pass


class TenantControls(ClusterOpening):
    def set_quota(self, tenant: str, quota: Quota | None) -> None:
        """Only limits on sizes are offered: a rate depends on a clock, and replicas would disagree."""
        limits = limits_of(quota)
        if limits.keys() & RATES:
            left_out("quotas on rates")()
        # A field added by a subclass of Quota has no effect, and a node would take it for a later release's limit.
        self._address(tenant).write("set_quota", {name: limits[name] for name in SIZES if name in limits})

    create_access_key = access_keys = authenticate = revoke_access_key = left_out("access keys")
    set_analytics = left_out("search analytics")
    set_history = left_out("histories of changes")
