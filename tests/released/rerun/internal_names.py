"""Each internal name that the released tests use, and where it is today. After a move, change the right-hand side.

`None` marks a name that a test file imports but only its left-out tests use, so it need not exist any more.
"""

TODAY = {
    # These are imported.
    "keyrange.cluster.protocol.END": None,
    "keyrange.cluster.protocol.Message": None,
    "keyrange.cluster.protocol.OK": "keyrange.cluster.protocol.OK",
    "keyrange.cluster.protocol.PIECE": None,
    "keyrange.cluster.state.State": "keyrange.cluster.node.state.State",
    "keyrange.collections.local.LocalCollection": "keyrange.collections.local.LocalBackend",
    "keyrange.collections.placement.shard_for": "keyrange.collections.placement.shard_for",
    "keyrange.compaction.policy.MAX_SEGMENTS": "keyrange.compaction.policy.MAX_SEGMENTS",
    "keyrange.compaction.policy.STALL_FILES": None,
    "keyrange.compaction.policy.first_to_merge": None,
    "keyrange.keyfile.envelope.seal": "keyrange.keyfile.envelope.seal",
    "keyrange.keyfile.syscalls": "keyrange.keyfile.syscalls",
    "keyrange.meta.environment": None,
    "keyrange.meta.names.tenant_prefix": None,
    "keyrange.records.reading.part_key": None,
    "keyrange.records.tokens.query_terms": None,
    "keyrange.records.wire": None,
    "keyrange.search.deadline.TimedOutError": None,
    "keyrange.shards.parts": None,
    "keyrange.tables.background.Worker": None,
    "keyrange.tables.tuples.pack_tuple": "keyrange.encoding.tuples.pack_tuple",
    "keyrange.tables.tuples.unpack_tuple": "keyrange.encoding.tuples.unpack_tuple",
    "keyrange.tenancy.runner": None,
    "keyrange.tenancy.steps": None,
    "keyrange.tools.cli.run": "keyrange.tools.cli.run",
    "keyrange.tools.localcluster.LocalCluster": "keyrange.tools.localcluster.LocalCluster",
    "keyrange.tools.notation": "keyrange.tools.notation",
    "keyrange.tools.servers.ENGINE": "keyrange.tools.servers.ENGINE",
    "keyrange.tools.servers.serving": "keyrange.tools.servers.serving",
    # This is the clock of the rate limits, which a test replaces by giving `monkeypatch` its name.
    "keyrange.tenancy.rates.time.time": "keyrange.tenancy.rates.time.time",
    # This is what `settle(store)` calls to wait for background flushes and merges.
    "store._engine.upkeep.wait": "store._engine.upkeep.wait",
}
