"""Which nodes belong to a cluster, which of them live, and whether their copies agree.

roster     What the bucket says of each node besides the map: whether it is a member, absent or drained.
enrolment  A node joining, joining again after an absence, and learning that it has been drained.
watch      Listening for the other nodes, without ever waiting for one.
rollcall   Finding out whether nodes run, without the map that would name them.
healing    Taking nodes that stay silent off the map.
draining   Taking a node off the map for good, and waiting for its successors.
overview   What a client says of the whole cluster: its nodes, and its health.
marks      What the marks for digests say, and when a replica publishes one.
digests    A digest of what a tenant holds, which is the same on all sound replicas.
digester   The thread that takes them, on a small share of a processor.
findings   What comparing them has shown about one replica.
"""
