"""Making a cluster again from its stopped nodes' folders, when NATS has lost some or all of it.

No folder is changed, and nodes cannot start before the last step. So a rebuild that was cut off can simply be repeated.

front      `rebuild_cluster`.
report     What it is told, and what it reports. These two can be imported without NATS.
offers     What a folder has.
remains    What NATS still has.
comparing  Which of one shard's copies is the best, and what the others may have that it lacks.
planning   Which copy of each shard to take, or why it is too early to say.
meeting    The processes that offer folders, on any number of machines. One of them leads.
remaking   Putting one shard, and then the map, back into NATS.
"""
