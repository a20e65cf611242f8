"""A tenant's jobs in a cluster."""

from keyrange.cluster.client.address import Address, not_offered
from keyrange.jobs.front import Jobs


def jobs_at(tenant: Address) -> Jobs:
    raise not_offered("jobs")
