"""Work on a store as a whole. Store and ShardedStore call the first five lines; the rest is for `repair`.

stats, layout, survey  Figures about the store, where each table's bytes are, and what reclaiming would do.
health                 What is known to be wrong, without reading rows.
reclaim, erasure       Freeing dead bytes, with a report; and deleting what live rows still have of deleted data.
verify                 Checking every byte.
backup, filling        A verified copy of one moment; and the folder that a restore or a conversion makes a store in.
repair, rebuild        Writing a sound folder from what the next three lines can read of a damaged one.
remains, logremains    What is left of its files and Table.meta, and of its logs.
listing                Which tables that leaves it with.
salvage                Merging one table's layers around damaged blocks.
mending, companions    Making each tenant's tables agree with each other afterwards.
losses, findings       The account of what is lost: of one folder, and of the whole repair as it is stored.
"""
