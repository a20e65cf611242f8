"""A node stops at what only a later release could have sent. Refusing it would set this replica apart for good."""

import time
from dataclasses import dataclass
from datetime import datetime
from types import SimpleNamespace

import msgpack
import pytest

import keyrange
from keyrange import Column, Quota
from keyrange.cluster import terms
from keyrange.cluster.formats import format_of_write
from keyrange.cluster.node.state import State
from keyrange.cluster.protocol import CHECKED, END, FORMAT, MAGIC, OK, REFUSED, STAMP, Message
from keyrange.meta.names import tenant_prefix
from keyrange.records import wire
from keyrange.records.definition import encode_column
from keyrange.search.arguments import Conditions, listed
from keyrange.tables.rules import RULES
from keyrange.tools.localcluster import LocalCluster

ACME = tenant_prefix("acme")
LATER = "from a later release; upgrade keyrange"


def message(operation, *arguments, items=(), kind=END, checked=True, addressee=ACME):
    """Without `checked`, as a client of version 0.1.0 sends it."""
    write = (bytes(STAMP) + CHECKED * checked).ljust(16, b"\0")
    return Message(kind, write, 0, b"".join(map(wire.pack, [[operation, addressee, *arguments], *items]))).encode()


def column_with(**options):
    return msgpack.ExtType(wire.COLUMN, wire.pack(encode_column(Column("name", "text")) | options))


@pytest.fixture
def state(folder):
    state = State(folder, "salt")
    state.table = [b"t", wire.unpack(state.apply(message("create_table", b"t", 0, 0)).data)[0]]
    state.people = ["people", wire.unpack(state.apply(message("create_collection", "people", [], False)).data)]
    with state.store:
        yield state


UNKNOWN = {
    "operation": lambda state: message("increment", state.table, b"k", 1),
    "argument": lambda state: message("delete_row", state.table, b"k", "only if unchanged"),
    "argument of an atomic call": lambda state: message("fill_row", state.table, b"k", b"v", 3600),
    "argument of a record call": lambda state: message("put_record", state.people, "ada", {}, None, 3600),
    "longer rows": lambda state: message("put_rows", state.table, items=[[b"a", b"1"], [b"b", b"2", 3600]]),
    "longer rows in a load": lambda state: message("load_rows", state.table, items=[[b"a", b"1"], [b"b", b"2", 60]]),
    "rows where none belong": lambda state: message("drop_tenant", items=[[b"except", b"t"]]),
    "address": lambda state: message("put_rows", [*state.table, "compressed"], items=[[b"a", b"1"]]),
    "key type": lambda _: message("create_table", b"new", 5, 0),
    "table option": lambda _: message("create_table", b"new", 0, 0, None, True),
    "value type": lambda _: message("create_table", b"new", 0, 2),
    "column option": lambda _: message("create_collection", "new", [column_with(collation="de")], False),
    "language": lambda _: message("create_collection", "new", [column_with(language="tlh")], False),
    "column type": lambda _: message("create_collection", "new", [column_with(type="decimal")], False),
    "limit": lambda _: message("set_quota", {"max_tables": 5}),
    "caller": lambda _: message("drop_tenant", addressee=[ACME, None, "more"]),
    "operator": lambda state: message("delete_where", state.people, {"$or": [{"size": {"between": [1, 2]}}]}),
    "connective": lambda state: message("update_where", state.people, {"$not": {"$nor": []}}, {}),
    "kind of value": lambda state: message("put_record", state.people, "ada", {"a": msgpack.ExtType(9, b"")}, None),
    "kind of message": lambda state: message("drop_table", b"t", kind=9),
    "field of a message": lambda _: MAGIC + bytes([FORMAT]) + msgpack.packb([END, bytes(16), 0, b"", 0, "priority"]),
}


@pytest.mark.parametrize("what", UNKNOWN)
def test_an_unknown_write_is_neither_applied_nor_refused(state, what):
    applied = state.applied
    for _ in range(2):
        with pytest.raises(keyrange.StorageError, match=LATER):
            state.apply(UNKNOWN[what](state))
    acme = state.store.tenant("acme")
    assert (state.applied, acme.tables(), acme.collections()) == (applied, ["t"], ["people"])
    assert (acme.usage().records, acme.quota()) == (0, Quota())


def test_no_write_passes_a_rule_that_a_checkpoint_has_brought(state):
    state.scope(ACME).table(RULES, None, None, True).put(b"", msgpack.packb({"legal_hold": True}))
    with pytest.raises(keyrange.StorageError, match=LATER):
        state.apply(message("put_rows", state.table, items=[[b"a", b"1"]]))


def test_what_a_released_client_could_send_has_its_released_outcome(state):
    for operation, *arguments in (
        ("put_record", state.people, "ada", {"name": msgpack.ExtType(99, b"")}, None),
        ("put_record", state.people, "ada", {"name": column_with(collation="de")}, None),
        ("create_collection", "new", [column_with(label="from a subclass")], False),
        ("create_collection", "new", [column_with(type="txet")], False),
        ("delete_where", state.people, {"$nor": []}),
        ("delete_where", state.people, {"$or": [{"$not": {}}]}),
    ):
        assert state.apply(message(operation, *arguments, checked=False)).status == REFUSED
    assert state.apply(b"not a message").status == REFUSED
    # A subclass of Quota could add a limit, which was stored and had no effect.
    assert state.apply(message("set_quota", {"seats": 5}, checked=False)).status == OK
    assert state.apply(message("put_record", state.people, "ada", {}, None)).status == OK
    assert state.apply(message("set_quota", {})).status == OK


def test_an_unknown_read_is_left_to_another_replica(state):
    plain = listed(Conditions())
    for operation, arguments in (
        ("facets", [state.people, plain]),
        ("count", [state.people, [*plain, {"sounds_like": True}], None]),
        ("search", [state.people, plain, None, 10, None, None, None, {"group_by": "size"}]),
        ("explain", [state.people, plain, 10, "verbose"]),
    ):
        with pytest.raises(keyrange.StorageError, match=LATER):
            list(state.read(operation, ACME, arguments))


def test_no_mistake_of_a_user_stops_a_shard(connected):
    class NotATime(datetime):
        def isoformat(self):
            return "NaT"

    class Unchecked(Column):
        def __post_init__(self):
            pass

    acme = connected.tenant("acme")
    people = acme.create_collection("people", [Column("name", "text"), Column("at", "point")])
    square = SimpleNamespace(__geo_interface__={"type": "Point", "coordinates": [1, 2]})
    for mistake, problem in (
        (lambda: people.put("ada", {"name": NotATime(2000, 1, 1)}), "NaT"),
        (lambda: acme.create_collection("new", [Unchecked("name", "txet")]), "type must be one of"),
        (lambda: people.put("ada", {"name": column_with(collation="de")}), "collation"),
        (lambda: people.put("ada", {"name": Unchecked("name", "txet")}), "type"),
        (lambda: people.put("ada", {"name": msgpack.ExtType(99, b"")}), "extension 99"),
        (lambda: people.put("ada", {"name": msgpack.ExtType(wire.TUPLE, b"\xc1")}), ""),
        (lambda: people.put_many({"ada": {"name": column_with(collation="de")}}), "collation"),
        (lambda: people.load({"ada": {"name": msgpack.ExtType(99, b"")}}), "extension 99"),
        (lambda: people.delete_where({"name": {"like": "a%"}}), "column 'name': 'like' is not one of its operators"),
        (lambda: people.delete_where({"name": {"any": ["a"]}}), "'any' is not one of its operators"),
        (lambda: people.delete_where({"name": {"$not": "a"}}), "not one of its operators"),
        (lambda: people.update_where({"$nor": []}, {}), "no such column"),
        (lambda: people.delete_where({"at": square}), "column 'at': 'type' is not one of its operators"),
    ):
        with pytest.raises(keyrange.InvalidInputError, match=problem or None):
            mistake()
    assert people.put("ada", {"name": "Ada"}) and people.delete_where({"name": {"prefix": "A"}}) == 1


def test_a_write_whose_check_the_host_has_interrupted_is_not_sent(connected, monkeypatch):
    class TimeLimitError(Exception):
        pass

    def interrupted(header):
        raise TimeLimitError

    people = connected.tenant("acme").create_collection("people", [Column("size", "int")])
    with monkeypatch.context() as patch:
        patch.setattr(terms, "require_known_terms", interrupted)
        for write in lambda: people.put("ada", {}), lambda: people.delete_where({"size": {"gtt": 1}}):
            with pytest.raises(TimeLimitError):
                write()
    assert people.put("bob", {}) and len(people) == 1


def test_a_field_that_a_subclass_has_added_to_a_quota_is_left_behind(connected):
    @dataclass(frozen=True)
    class Plan(Quota):
        seats: int = 5

    connected.set_quota("acme", Plan(max_records=2))
    assert connected.tenant("acme").quota() == Quota(max_records=2)


def test_a_node_stores_a_default_as_the_client_has_encoded_it(state):
    table = [b"m", wire.unpack(state.apply(message("create_table", b"m", 0, 1)).data)[0]]
    # Decoding would fold the two keys into one, as it does two datetimes that differ only in their zones.
    twice = b"\x82\x01\xa1a\x01\xa1b"
    assert state.apply(message("fill_row", table, b"k", twice)).status == OK
    assert wire.unpack(state.apply(message("pop_row", table, b"k")).data) == twice


def test_a_stopped_replica_says_why_and_other_shards_go_on(nats_server, tmp_path):
    with LocalCluster(tmp_path, shards=2, nodes=1) as cluster, cluster.connect(timeout=1) as store:
        stopped, other = ({store.shard_of(name): name for name in "abcdefgh"}[shard] for shard in range(2))
        home = store._address(stopped)
        with pytest.raises(keyrange.UnavailableError, match=f"the operation 'facets' is {LATER}"):
            home.read("facets")
        with pytest.raises(keyrange.UnavailableError):
            home.write("increment")
        deadline = time.monotonic() + 30
        while LATER not in (status := store.status()[0].status):
            assert time.monotonic() < deadline
        assert status.startswith("failing") and "'increment'" in status
        with cluster.connect() as patient:
            assert patient.tenant(other).table("t").setdefault(b"k", b"v") == b"v"


def test_only_clients_that_know_the_allowance_are_held_to_it(state):
    state.apply(message("set_quota", {"max_bytes": 0}))
    columns = [Column("large", "bytes", default=bytes(200_000))]
    sent = (message("create_collection", "large", columns, False, checked=checked) for checked in (True, False))
    assert [state.apply(each).status for each in sent] == [REFUSED, OK]


@pytest.mark.parametrize(("checked", "found"), [(True, 1), (False, 0)])
def test_a_released_client_gets_the_analyzer_that_released_nodes_have(state, checked, found):
    columns = [Column("name", "text", search=True)]
    id = wire.unpack(state.apply(message("create_collection", "shops", columns, False, checked=checked)).data)
    state.apply(message("put_record", ["shops", id], "1", {"name": "Wi-Fi"}, None, checked=checked))
    state.apply(message("change_columns", ["shops", id], columns, columns, True, checked=checked))
    assert state.store.tenant("acme").collection("shops").count("wifi") == found


def test_what_a_released_node_would_apply_differently_is_sent_in_the_later_format():
    def of_column(**options):
        return format_of_write("create_collection", ["shops", [Column("name", "text", **options)], False])

    assert [of_column(), of_column(search=True), of_column(weight=2), of_column(language="en")] == [1, 2, 2, 2]
    filters = {"size": 1}, {"$and": [{"$not": {}}]}
    assert [format_of_write("delete_where", [["people", 1], where]) for where in filters] == [1, 2]
    assert "weight" not in encode_column(Column("name", "text"))
