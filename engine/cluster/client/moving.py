"""Exporting a tenant of a cluster, and importing one."""

from keyrange.cluster.client.address import Address
from keyrange.cluster.client.remote import WHOLE_ATTEMPTS
from keyrange.cluster.transfers.tables import as_items, from_items, uncompressed_tables
from keyrange.errors import UnavailableError
from keyrange.meta.names import tenant_name
from keyrange.tenancy.transfer import Export, require_regular_file, write_tables


def export_from(address: Address, path: str) -> None:
    require_regular_file(path)
    address.shard.catch_up()
    for attempts_left in reversed(range(WHOLE_ATTEMPTS)):
        items = address.iterate("export_tenant")
        try:
            return write_tables(from_items(items), tenant_name(address.prefix), path)
        except UnavailableError:
            if not attempts_left:
                raise


def import_at(address: Address, export: Export, *, replace: bool) -> None:
    export.require_known_collections()
    address.load("import_tenant", replace, items=as_items(uncompressed_tables(export)))
