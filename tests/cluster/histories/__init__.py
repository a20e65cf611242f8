"""Clients record every call while the cluster is harmed, and a checker then holds the record to the promises.

workload  a client process: what it calls, and how it records that
history   the record as the checker gets it
checks    the promises, as functions of a history
scene     the cluster and its clients on a network that can be cut
faults    each kind of harm

test_faults runs it all. test_checks shows that each check can fail, and test_networks that a cut is a cut.
"""
