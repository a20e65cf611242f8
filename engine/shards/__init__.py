"""A store made of stores: placing tenants and spread records on shards, and moving them.

store, tenant  `open_sharded` and ShardedStore; and its tenants, which can have spread collections.
home           The shard map, and each shard's engine. A scope asks it where its tenant is now.
parts          A spread collection's backend, and moving its records.
reshard        Changing the number of shards, and moving tenants.
converting     Copying a plain store into a new sharded one.
adopting       Making a sharded store of copies of a cluster's shards.
whereabouts    Checking the map against what the shards hold.
visiting       Tending the shards that no call has opened.
histories      Recording the changes of spread collections.
leftovers      For erasing: what reshards and drops that were cut off have left behind.
resettling     For a repair: restoring the map, and bringing tenants to where it has them.
respreading    The same for spread collections.
gates          The locks that keep everyday calls and a reshard apart.
"""
