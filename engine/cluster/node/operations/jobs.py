"""The operations of jobs."""

from keyrange.cluster.node.operations.operation import Operation

READS: dict[str, Operation] = {}
WRITES: dict[str, Operation] = {}
