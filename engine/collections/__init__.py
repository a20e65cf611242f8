"""Collection as users see it, and what stands behind it. A call passes down this list:

front              The public class, the same on every kind of store.
backend, calls     What it asks of a backend, and the one description of each operation.
spread, placement  The backend that routes a call to parts on many shards, and which shard has an id.
local              The backend for records that are all in one store. cluster/client/ has the remote one.
arrowform          Records as Arrow's columns, and back.
directory          Opening, creating and dropping collections by name.
lifecycle          The same for spread ones.
"""
