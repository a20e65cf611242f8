"""Background jobs on a tenant's collections, which outlive the process that submitted them.

front            The public Jobs and Job: submitting one, and following it.
backend, local   What those need of a store, and how a plain or a sharded one does it.
submitting       Taking a new job in, within the tenant's limits.
ledger           A tenant's jobs as they are stored, and JobState.
queue, watching  The store's list of the tenants that have jobs, and noticing that it has changed.
runner           Giving each of those tenants a step in turn, in one process at a time.
pace             How fast that goes.
steps            What one step of each kind of job does.
ending           Finishing, stopping and forgetting one.
erasing          Deleting what jobs still have of deleted data, for `compact` and `reclaim`.
quoting          The ids and values in a job's errors.
"""
