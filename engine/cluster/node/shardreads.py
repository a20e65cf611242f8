"""The reads that are of a whole shard. Each takes the replica's State, and then the client's arguments."""

from collections.abc import Iterator
from typing import Any

from keyrange.cluster.node.operations.operation import Operation
from keyrange.cluster.node.state import State
from keyrange.cluster.transfers.saving import SaveRequest, answer_to
from keyrange.meta.names import tenant_name


def _tenants(state: State) -> Iterator[str]:
    return map(tenant_name, state.tenant_prefixes()[1])


def _save_shard(state: State, request: list[Any]) -> Iterator[Any]:
    return answer_to(SaveRequest.decode(request), state.engine, lambda: state.pin().files)


SHARD_READS = {"tenants": Operation(_tenants, 0, is_long=True), "save_shard": Operation(_save_shard, 1, is_long=True)}
