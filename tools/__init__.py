"""The command line, the demo and the benchmark. Only `bench` looks past the public interface.

cli                          The `engine` command. Each of its verbs is a module in commands/.
arguments, connecting        What the commands share: for a store's folder, and for a cluster.
terminal, notation, hits     Showing things to a person; keys and values as text; a search's hits.
times                        Lengths of time and moments of expiry as text.
pairfiles, lmdbfiles         The input of `engine load`: lines of text, or LMDB's databases.
inspection, totals           What `engine inspect` finds, and its sums for tenants and collections.
leftovers                    The ranges that no table reads any more, dropped tenants' among them.
inspection_lists             The lists of tenants and collections that it shows.
inspection_text              Its output as text.
inspection_page              Its output as a page.
showcase, geonames           The demo's searches, and its real places.
servers                      Servers on loopback, for the demo, the tests and the benchmark in bench/.
localcluster, localbucket    Of those, a whole cluster; and an S3 server.
"""
