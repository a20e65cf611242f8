"""What a shard keeps in NATS beside its stream.

checkpoints  Archives of its store.
"""
