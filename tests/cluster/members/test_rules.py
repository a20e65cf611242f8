"""When nodes are replaced, drained and counted as upgraded, without NATS."""

import asyncio
from types import SimpleNamespace

import pytest

import keyrange
from keyrange.cluster.members import watch
from keyrange.cluster.members.draining import awaited_holders, require_copies
from keyrange.cluster.members.enrolment import ClusterView
from keyrange.cluster.members.healing import nodes_to_replace
from keyrange.cluster.members.roster import ABSENT, DRAINED, MEMBER, UNSIGNED, RosterEntry
from keyrange.cluster.node.duties.upgrading import may_end_upgrade
from keyrange.cluster.nodemap import NodeMap
from keyrange.cluster.status import NodeReport


def map_of(nodes, shards=12):
    return NodeMap("", [], [[] for _ in range(shards)]).on(nodes)


def reports_of(node_map, nodes, status="serving", is_upgraded=True):
    return {
        node: NodeReport({shard: {"status": status} for shard in node_map.shards_of(node)}, is_upgraded)
        for node in nodes
    }


@pytest.mark.parametrize(
    ("living", "dead", "replaced"),
    [("abc", "d", "d"), ("abc", "de", "de"), ("ab", "c", ""), ("ab", "cd", ""), ("abc", "def", "")],
)
def test_only_a_majority_of_three_or_more_replaces_the_dead(living, dead, replaced):
    node_map = map_of(living + dead)
    assert nodes_to_replace(node_map, reports_of(node_map, living), set(dead)) == set(replaced)
    assert not nodes_to_replace(node_map, reports_of(node_map, living, is_upgraded=False), set(dead))


def test_a_shard_s_last_copy_keeps_its_place_until_another_serves():
    before = NodeMap("", list("abcdxyz"), [list("xyz"), list("abc")])
    assert nodes_to_replace(before, reports_of(before, "abcd"), set("xyz")) == set("yz")
    after = before.without(set("yz"), set("abcd"), keeps_silent=True)
    assert not nodes_to_replace(after, reports_of(after, "abcd", "catching up"), {"x"})
    assert nodes_to_replace(after, reports_of(after, "abcd"), {"x"}) == {"x"}


def test_a_drain_gives_its_shards_to_nodes_that_answer():
    before = map_of("abcdex")
    after = before.without({"a"}, set("bcde"))
    assert before.differences(after) == before.shards_of("a")
    assert all(len(set(after.holders[shard]) & set("bcde")) == 3 for shard in before.shards_of("a"))


def test_a_failing_copy_does_not_count_and_no_force_takes_the_last():
    after = map_of("bcd", 1)
    reports = reports_of(after, "bc") | reports_of(after, "d", "failing: no room")
    with pytest.raises(keyrange.InvalidInputError, match="2 of 3 live copies"):
        require_copies("a", after, [0], reports, False)
    require_copies("a", after, [0], reports, True)
    with pytest.raises(keyrange.InvalidInputError, match="no other node"):
        require_copies("a", after, [0], {}, True)
    assert awaited_holders(list("bcd"), 0, reports, False) == ["d"]
    assert awaited_holders(list("bcd"), 0, reports, True) == []
    assert awaited_holders(list("bcd"), 0, {}, True) == list("bcd")


def test_a_node_off_the_map_is_drained_unless_it_is_new_or_absent():
    standings = {"w": MEMBER, "x": UNSIGNED, "y": DRAINED, "z": ABSENT, "a": DRAINED}
    roster = {node: RosterEntry(standing, 3) for node, standing in standings.items()} | {"v": RosterEntry(MEMBER, 9)}
    view = ClusterView(map_of("abc"), 5, roster)
    assert [node for node in "auvwxyz" if view.is_drained(node)] == list("wxy")


def test_an_upgrade_ends_only_when_no_node_can_be_of_the_release():
    node_map = map_of("abc", 1)
    view = ClusterView(node_map, 1, {"c": RosterEntry(UNSIGNED, 1)})
    two = reports_of(node_map, "ab")
    assert may_end_upgrade(view, reports_of(node_map, "abc"), 0)
    assert may_end_upgrade(view._replace(roster={"c": RosterEntry(MEMBER, 1)}), two, 0)
    for others in (
        {},
        reports_of(node_map, "c", is_upgraded=False),
        reports_of(node_map, "c", "catching up"),
        reports_of(node_map, "c") | {"leaving": NodeReport({0: {"status": "serving"}}, False)},
    ):
        assert not may_end_upgrade(view, two | others, 0)


def test_silence_counts_only_while_a_node_hears_itself(monkeypatch):
    def listen(seconds, answering):
        for _ in range(seconds):
            clock.now += 1
            for node in answering:
                answer = SimpleNamespace(subject=f"inbox.{node}", data=NodeReport({}).encode_for(b"report"))
                asyncio.run(watching._hear(answer))
        return watching.silent_for(10)

    clock, client = SimpleNamespace(now=100), SimpleNamespace(new_inbox=lambda: "inbox", stats={"reconnects": 0})
    monkeypatch.setattr(watch, "time", SimpleNamespace(monotonic=lambda: clock.now))
    watching = watch.NodeWatch(SimpleNamespace(client=client, run=lambda *_: None, soon=lambda call: call()), "a")
    assert not listen(2, "abc") and not listen(9, "ab") and listen(1, "ab") == {"c"}
    # It is cut off or paused.
    assert not listen(60, "") and not listen(9, "a") and listen(2, "a") == {"b", "c"}
    client.stats["reconnects"] += 1
    assert not listen(9, "ab") and listen(2, "ab") == {"c"}
    watching.start_over()
    assert not listen(9, "ab") and listen(1, "ab") == {"c"} and not listen(1, "abc")
