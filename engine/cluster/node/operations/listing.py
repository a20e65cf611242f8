"""All the operations, by name."""

from keyrange.cluster.node.operations import columns, controls, jobs, reads, transfers, writes

READS = reads.READS | controls.READS | jobs.READS | transfers.READS
WRITES = writes.WRITES | controls.WRITES | jobs.WRITES | transfers.WRITES | columns.WRITES
