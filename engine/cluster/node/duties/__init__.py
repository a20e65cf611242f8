"""What a node does for its shards besides following them. It gives each duty a turn twice a second.

duty           What one is.
errand         Work that waits for NATS, kept out of the rounds.
attending      Keeping up with the map, and changing it when this node is back or another is dead.
upgrading      Ending an upgrade from version 0.1.0.
confirming     Keeping writes that have been applied from being given up.
comparing      Having the replicas take digests, and comparing them.
audit          For that: one replica's digests, from their mark until they have been compared.
checkpointing  Keeping checkpoints in NATS, and room for them.
taking, room   For that: when to take one shard's; and holding clients back while NATS is short of room.
discarding     Also for that: giving up large writes that stand still while NATS needs the room.
stepping       Advancing jobs.
"""
