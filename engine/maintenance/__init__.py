"""Work on a store as a whole. Store and ShardedStore call the first four; `repair` needs the store closed.

stats, layout        Figures about the store, and where each table's bytes are.
verify               Checking every byte.
backup               A verified copy of one moment.
repair               Writing a sound store from what the next three can read of a damaged one.
remains, logremains  What is left of its files and Table.meta, and of its logs.
salvage              Merging one table's layers around damaged blocks.
"""
