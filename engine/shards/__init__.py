"""A store made of stores: placing tenants and spread records on shards, and moving them.

store, tenant  `open_sharded` and ShardedStore; and its tenants, which can have spread collections.
home           The shard map, and each shard's engine. A scope asks it where its tenant is now.
parts          A spread collection's backend, and moving its records.
reshard        Changing the number of shards, and moving tenants.
gates          The locks that keep everyday calls and a reshard apart.
"""
