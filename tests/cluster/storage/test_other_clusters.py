"""Nodes that outlive their cluster."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

import keyrange
from keyrange.cluster.members import enrolment
from keyrange.cluster.members.rollcall import answer_roll_calls
from keyrange.cluster.node.founding import enter
from keyrange.cluster.node.papers import occupy
from keyrange.cluster.node.process import Node
from keyrange.cluster.node.storage.checkpoints import Checkpoints
from keyrange.cluster.node.storage.streams import stream_names
from keyrange.cluster.nodemap import change_map
from keyrange.cluster.registry import Registry
from keyrange.cluster.status import ask_nodes


def change_id(link):
    change_map(Registry(link), lambda now: now._replace(id="a later one"))


def test_a_node_ends_when_nats_has_another_cluster(link, tmp_path):
    with ThreadPoolExecutor(1) as thread:
        node = Node(link, tmp_path, "old", 1 << 30, 0)
        running = thread.submit(node.run, 1, rejoin=False)
        while not (running.done() or any(each.serves(0) for each in ask_nodes(link, ["old"]).values())):
            time.sleep(0.05)
        change_id(link)
        try:
            with pytest.raises(keyrange.InvalidInputError, match=r"another one named .*engine rebuild"):
                running.result(60)
        finally:
            # A node that has missed it would keep the test from ending.
            node._round = lambda _: 1 / 0
    assert (tmp_path / "shard-000").is_dir()


def test_nothing_is_taken_from_another_cluster_or_stored_in_it(link, tmp_path):
    with occupy(tmp_path) as papers:
        registry = enter(link, papers, 1)[0]
    (kept := tmp_path / "shard-000" / "kept").mkdir(parents=True)
    change_id(link)
    checkpoints = Checkpoints(link, registry, 0, str(tmp_path), "old")
    for step in (
        lambda: checkpoints.restore(str(kept.parent)),
        lambda: checkpoints.trim_uncovered(1, spares_readers=False),
        lambda: registry.change("members", lambda _: {}),
    ):
        with pytest.raises(keyrange.InvalidInputError, match="another one"):
            step()
    assert kept.exists() and Registry(link).get("members")[0] is None


@pytest.mark.parametrize("release", ["this", "0.1.0"])
def test_no_cluster_is_founded_while_a_node_of_an_earlier_one_answers(link, tmp_path, release):
    async def answer(request):
        await request.respond(b"an answer")

    if release == "this":
        answer_roll_calls(link, "old")
    else:
        link.run(lambda: link.client.subscribe(link.names.subject("ask", 1), cb=answer), "")
    with occupy(tmp_path) as papers, pytest.raises(keyrange.NotFoundError, match="engine rebuild"):
        enter(link, papers, 2)
    assert link.names.bucket_stream not in stream_names(link, 20)


def test_a_map_that_stays_behind_ends_the_node(link, tmp_path):
    with occupy(tmp_path) as papers:
        registry = enter(link, papers, 1)[0]
    member = enrolment.Enrolment(link, registry, "old", rejoin=False)
    member.view = member.view._replace(revision=1000)
    for _ in range(enrolment.OUTDATED_MAPS):
        assert registry.estrangement is None
        with suppress(keyrange.UnavailableError):
            member.refresh()
    assert "has gone back" in registry.estrangement
