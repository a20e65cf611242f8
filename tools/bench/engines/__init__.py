"""keyrange and its peers for tables. Each has its own loops, written as one of its users would write them.

contender                        What the benchmark asks of an engine.
ours                             keyrange.
peer, prefixing                  What the peers have in common, and how they keep tenants apart.
lmdb, rocksdb, leveldb, sqlite   The peers, each in the fastest set-up found for it.
redis                            A Redis server, for the suites that have it as a peer.
lineup                           Several engines with the same rows, and races between them.
"""
