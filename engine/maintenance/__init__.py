"""Work on a store as a whole. Store and ShardedStore call the first five lines; `repair` needs the store closed.

stats, layout, survey  Figures about the store, where each table's bytes are, and what reclaiming would do.
health                 What is known to be wrong, without reading rows.
reclaim                Freeing dead bytes, with a report.
verify                 Checking every byte.
backup                 A verified copy of one moment.
repair, rebuild        Writing a sound store from what the next three can read of a damaged one.
remains, logremains    What is left of its files and Table.meta, and of its logs.
salvage                Merging one table's layers around damaged blocks.
"""
