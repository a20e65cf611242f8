"""What a node does for its shards besides following them. It gives each duty a turn twice a second.

duty           What one is.
checkpointing  Taking checkpoints when they are due.
stepping       Advancing jobs.
"""
