"""Shards on many machines, replicated through NATS JetStream. docs/cluster.md has the protocol."""
