"""A node: a process that holds copies of shards, each an ordinary store. A write passes down this list:

process, founding  The node, which holds the replicas that the map gives it; and creating the cluster.
papers             What ties a node's folder to its cluster, and keeps a second process out of it.
duties/            What a node does for its shards besides following them.
replica, feed      One copy of one shard, and its stream's messages in order, with their times.
losses             Noting that a stream has lost writes which a copy has.
verdicts           Agreeing to give up a write that the replicas cannot apply.
state              Applying each message once, under the stream's time.
notes              What a replica stores of the messages: how far it is, and recent writes' ids and outcomes.
writerates         The buckets of writes, which are the same on every replica.
operations/        What the writes and the reads do.
desk, shardreads   Taking clients' requests; and the reads that are of a whole shard.
answers            Working on answers, with a share for each tenant, and holding long ones.
storage/           What the cluster keeps in NATS beside its streams, and the room that all of it takes.
rebuilding/        Making a cluster again from its nodes' folders.
"""
