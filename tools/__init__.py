"""The command line, the demo and the benchmark. Only `bench` looks past the public interface.

cli                          The `engine` command. Each of its verbs is a module in commands/.
arguments, connecting        What the commands share: for a store's folder, and for a cluster.
terminal, notation, hits     Showing things to a person; keys and values as text; a search's hits.
pairfiles                    The input of `engine load`. importing/ does `engine import`.
inspection, totals           What `engine inspect` finds, and its sums for tenants and collections.
leftovers                    The ranges that no table reads any more, dropped tenants' among them.
inspection_*                 How it shows them: the lists, the text and the page.
showcase, geonames           The demo's searches, and its real places.
servers, localcluster        Servers on loopback, for the demo, the tests and the benchmark in bench/.
"""
