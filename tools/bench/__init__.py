"""`engine bench`: keyrange beside its peers, in one run. docs/performance.md has the method.

plan, timing, processes, results    How large a run is, how it is timed, and how it is shown.
datasets, contender, peers          For tables: the rows, and keyrange and its peers behind one interface.
keyvalue, scale, isolation, upkeep  The suites that use those.
atlas, searcher, searchpeers        The same for searches: the places, keyrange and its peers.
places, crowds                      The suites that use those.
tenancy, shards, service, cluster   A suite for each of these features.
growth/                             The suite for work that could cost the square of its size.
volumes/                            The suite for stores of many volumes, in five parts.
"""
