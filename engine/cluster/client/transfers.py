"""The part of ConnectedStore that moves data in and out."""

from typing import TYPE_CHECKING

from keyrange.cluster.client.opening import ClusterOpening, left_out

if TYPE_CHECKING:
    pass


class DataTransfers(ClusterOpening):
    export_tenant = import_tenant = left_out("exports")
    backup = left_out("backups")
