"""keyrange and its peers for tables. Each has its own loops, written as one of its users would write them.

contender, peer                  What the benchmark asks of an engine, and what the peers have in common.
ours                             keyrange.
lmdb, rocksdb, leveldb, sqlite   The peers, each in the fastest set-up found for it.
lineup                           Several engines with the same rows, and races between them.
"""
