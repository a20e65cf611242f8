"""The reads that are of a whole shard. Each takes the replica's State, and then the client's arguments."""

from collections.abc import Iterator

from keyrange.cluster.node.operations.operation import Operation
from keyrange.cluster.node.state import State
from keyrange.meta.names import tenant_name


def _tenants(state: State) -> Iterator[str]:
    return map(tenant_name, state.tenant_prefixes()[1])


SHARD_READS = {"tenants": Operation(_tenants, 0, is_long=True)}
