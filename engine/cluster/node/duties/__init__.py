"""What a node does for its shards besides following them. It gives each duty a turn twice a second.

duty           What one is.
checkpointing  Keeping checkpoints in NATS, and room for them.
taking, room   For that: when to take one shard's; and holding clients back while NATS is short of room.
stepping       Advancing jobs.
"""
