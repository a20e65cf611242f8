"""A replica's store and the shard map, without NATS."""

from collections import Counter

import pytest
from stores import contents

import keyrange
from keyrange import Column
from keyrange.cluster.node.notes import StreamProgress
from keyrange.cluster.node.state import ABANDONED_SECONDS, State
from keyrange.cluster.nodemap import NodeMap
from keyrange.cluster.protocol import END, FORMAT, MAGIC, OK, PIECE, REFUSED, Message
from keyrange.meta.names import tenant_prefix
from keyrange.records import wire

ACME = tenant_prefix("acme")


def message(operation, *arguments, items=()):
    return Message(END, bytes(16), 0, b"".join(map(wire.pack, [[operation, ACME, *arguments], *items]))).encode()


@pytest.fixture
def state(folder):
    state = State(folder, "salt")
    yield state
    state.store.close()


def test_a_message_takes_effect_once_wherever_a_crash_falls(folder, state):
    table = [b"t", wire.unpack(state.apply(message("create_table", b"t", 0, 0)).data)[0]]
    people = ["people", wire.unpack(state.apply(message("create_collection", "people", [], False)).data)]
    for sent in (
        message("load_rows", table, items=[[b"a", b"1"], [b"b", b"2"], [b"c", b"3"]]),
        message("pop_last", table),
        message("put_record", people, "ada", {}, 7),
        message("change_columns", people, [], [Column("size", "int", default=1, index=True)], False),
    ):
        assert state.apply(sent).status == OK
        state.notes.note(StreamProgress(state.applied, False))
        applied = state.applied
        state.store.close()
        state = State(folder, "salt")
        assert state.applied == applied - 1 and state.apply(sent) is None
    with state.store as store:
        assert contents(store) == {("acme", "t"): [(b"a", b"1"), (b"b", b"2")]}
        assert list(store.tenant("acme").collection("people").scan({"size": 1})) == [("ada", {"size": 1})]


def test_a_newer_format_is_waited_for_and_not_skipped(state):
    with pytest.raises(keyrange.StorageError, match="newer"):
        state.apply(MAGIC + bytes([FORMAT + 1]) + b"anything")
    assert state.applied == 0


def test_an_abandoned_write_is_discarded_whole(state):
    old, new = (second.to_bytes(5) + bytes(11) for second in (1, 2 + ABANDONED_SECONDS))
    body = wire.pack(["create_table", ACME, b"t", 0, 0])
    for write in old, new:
        state.apply(Message(PIECE, write, 0, body[:5]).encode())
    assert [state.apply(Message(END, write, 1, body[5:]).encode()).status for write in (old, new)] == [REFUSED, OK]
    assert len(state._pieces) == 0


@pytest.mark.parametrize("shards", [5, 16, 64, 256])
def test_a_fifth_node_takes_a_fifth_of_the_copies(shards):
    four = NodeMap("", [], [[] for _ in range(shards)])
    for node in "abcd":
        four = four.on([*four.nodes, node])
    five = four.on("abcde")
    moved = sum(len(set(after) - set(before)) for before, after in zip(four.holders, five.holders, strict=True))
    assert 0 < moved <= 0.2 * 3 * shards and five.on("abcde") == five
    for placed in five, five.on("acde"):
        load = Counter(node for holders in placed.holders for node in holders)
        assert max(load.values()) - min(load.values()) <= 1 and {len(set(each)) for each in placed.holders} == {3}
