"""What clients and nodes say to each other when data moves in or out of a cluster.

tables    An export's tables as the items of an answer or of a write.
settings  A tenant's quota, access keys and analytics, for a restore of a whole point.
saving    Asking a replica for its shard's part of a backup, and its answer.
"""
