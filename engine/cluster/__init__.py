"""Shards on many machines, replicated through NATS JetStream. docs/cluster.md has the protocol.

client/ turns calls into messages and node/ applies them. Neither imports the other; they share the rest:

store, running         `connect` and ConnectedStore; and `run_node`. These can be imported without NATS.
references             The pickles of a connected store and its handles.
protocol               What things are called on NATS, and the messages.
formats                Which calls a node of version 0.1.0 must not take for ones that it knows.
parts                  The prefixes that spread collections' parts are under.
terms                  Telling what a later release has added from what a user has mistyped.
refusals               An error on its way from a replica to its client.
appending              Putting a write into a shard's stream.
link, loopthread       One connection, for callers that block.
connection, steering   The client of nats-py behind it, and moving that from a server that has failed.
attempts, streaminfo   Repeating a request until it is answered; and asking a stream's leader for its state.
registry, nodemap      The key-value bucket, and in it which nodes hold which shards.
members/               Which nodes belong to the cluster, which of them live, and whether their copies agree.
transfers/             What clients and nodes say to each other for exports, imports and backups.
rates                  The buckets of searches and requests, which processes tell each other about.
status, replicastatus  Asking nodes and streams how far they are, and the answer.
"""
