"""What a cluster keeps in NATS beside its streams, and the room that all of it takes.

checkpoints  Putting a shard's checkpoint into NATS, trimming its stream, and restoring a replica.
archives     A store as one file, and back.
objects      The object store: transfers that outlast a slow or broken link.
leases       What nodes are transferring, which nobody may delete meanwhile.
sweeping     Deleting the objects that nobody needs.
peers        What nodes ask of each other about checkpoints and room.
gauge        Measuring how much room NATS has left.
ballast      Room that frees itself once NATS has stopped for lack of it.
streams      Asking JetStream about a stream, and purging one.
"""
