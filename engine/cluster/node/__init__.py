"""A node: a process that holds copies of shards, each an ordinary store. A write passes down this list:

process, founding  The node, which holds the replicas that the map gives it; and creating the cluster.
replica, feed      One copy of one shard, and its stream's messages in order, with their times.
state              Applying each message once, under the stream's time.
operation          Stopping at one that this release does not know.
writes, reads      What the operations do.
answers            Answers too long for one message.
checkpoints        Archives of a shard's store, which let its stream be trimmed.
"""
