"""What a connected store hands out. Each call becomes an operation that node/reads.py or node/writes.py knows by name.

tenant, table       The kinds of AbstractTenant and AbstractTable for a cluster.
collection, spread  The backends of its collections; and creating and dropping spread ones.
remote              Sending a write to a shard's stream, or a question to one of its replicas.
"""
