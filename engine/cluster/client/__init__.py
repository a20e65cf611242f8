"""What a connected store hands out. Each call becomes an operation that node/operations/ knows by name.

opening             The base of ConnectedStore, whose parts are the next three. These can be imported without NATS.
controls            Quotas, access keys and analytics.
operating           The nodes' status, and draining one.
transfers           Exports, imports and backups.
tenant, table       The kinds of AbstractTenant and AbstractTable for a cluster.
collection, spread  The backends of its collections; and creating and dropping spread ones.
jobs                A tenant's jobs.
standing            Whether a key is still valid, and its tenant's rate of requests, without waiting on an event loop.
analytics           Tallying searches, and sending the tallies.
moving              Exporting a tenant, and importing one.
backups             The cluster as `Backups` sees it, and choosing the replica that a shard is saved from.
restoring           Bringing a whole point into an empty cluster.
address             Where the calls of one handle go.
remote, asking      Sending a write to a shard's stream, or a question to one of its replicas.
"""
