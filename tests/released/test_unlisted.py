"""What version 0.1.0 offered that no signature shows: the names on a cluster's streams, and those behind `**`."""

from keyrange import Column, Point
from keyrange.cluster.node.operations.listing import READS, WRITES
from keyrange.cluster.node.shardreads import SHARD_READS

# By the number of arguments that its clients send after the tenant. Streams keep the writes for good.
RELEASED_WRITES = {
    0: "drop_tenant",
    1: "drop_collection drop_table load_records load_rows pop_last put_records put_rows set_quota",
    2: "delete_records delete_row delete_where mark_spread pop_row unmark_spread",
    3: "create_collection create_table delete_record delete_rows fill_row update_record update_where",
    4: "change_columns put_record",
}
RELEASED_READS = {
    0: "collections exists quota spread_markers tables tenants usage",
    1: "find_collection find_table layout length",
    2: "get_records get_rows has_row scan_records source_version",
    3: "count explain measure_rows statistics",
    4: "count_cells",
    6: "scan_rows",
    7: "search",
}


def test_nodes_know_every_operation_of_a_released_client():
    for known, released in (WRITES, RELEASED_WRITES), (READS | SHARD_READS, RELEASED_READS):
        for arguments, names in released.items():
            assert [name for name in names.split() if name not in known or known[name].arguments < arguments] == []


def test_counts_and_plans_take_every_released_condition_by_name(store):
    columns = [Column("name", "text", search=True), Column("at", "point"), Column("meaning", "vector", dims=1)]
    shops = store.tenant("acme").create_collection("shops", columns)
    shops.put("1", {"name": "tea", "at": Point(lat=1, lon=1), "meaning": [1]})
    conditions = {
        "text": "tea",
        "match": "any",
        "near": Point(lat=1, lon=1),
        "radius_m": 5,
        "within": "s",
        "vector": [1],
        "where": {"name": "tea"},
        "order_by": "name",
        "geo_column": "at",
        "vector_column": "meaning",
        "timeout": 60,
    }
    assert (shops.count(**conditions), shops.count_cells(1, **conditions)) == (1, {"s": 1})
    assert shops.explain(**conditions, limit=1, columns=["name"], after=None)["driver"] == "scan"
