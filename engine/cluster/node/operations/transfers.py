"""The operations of transfers."""

from keyrange.cluster.node.operations.operation import Operation

READS: dict[str, Operation] = {}
WRITES: dict[str, Operation] = {}
