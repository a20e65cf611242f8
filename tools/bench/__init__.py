"""`engine bench`: keyrange beside its peers, in one run. docs/performance.md has the method.

plan, timing, processes             How large a run is, and how and where work is timed.
rounds, spread, results             How turns are repeated, what they add up to, and how that is shown.
datasets                            The rows for tables.
engines/                            keyrange and its peers for tables, and races between them.
keyvalue, scale, isolation, upkeep  The suites that use those.
atlas, searcher, searchpeers        The same for searches: the places, keyrange and its peers.
places, crowds                      The suites that use those.
tenancy, shards, cluster            A suite for each of these features.
service/                            The suite for HTTP, in two parts.
requests/                           The suite for the calls that a service makes, in seven parts.
caches/                             The suite for expiry, atomic calls, compression and history, in four parts.
search/                             The suite for several words, filters, polygons and vectors, in five parts.
growth/                             The suite for work that could cost the square of its size.
volumes/                            The suite for stores of many volumes, in five parts.
backups/                            The suite for incremental backups and standbys, in three parts.
files/                              The suite for importing and Arrow.
"""
