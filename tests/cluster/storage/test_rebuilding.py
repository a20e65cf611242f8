import json
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest
from children import eventually
from commandline import engine
from stores import overwrite

import keyrange
from keyrange.cluster.node.founding import enter
from keyrange.cluster.node.losses import LOSS_NOTE
from keyrange.cluster.node.notes import StreamProgress
from keyrange.cluster.node.papers import occupy
from keyrange.cluster.node.process import ROUND_SECONDS
from keyrange.cluster.node.rebuilding import meeting
from keyrange.cluster.node.rebuilding.comparing import LEAST_GAP
from keyrange.cluster.node.rebuilding.offers import FolderOffer, OfferedCopy, offer_of
from keyrange.cluster.node.rebuilding.planning import TooFewFoldersError, make_plan
from keyrange.cluster.node.rebuilding.remains import Remains, StreamRemains
from keyrange.cluster.node.rebuilding.report import RebuildTerms
from keyrange.cluster.node.state import State
from keyrange.cluster.node.storage.streams import ask, info_of
from keyrange.cluster.nodemap import NodeMap
from keyrange.cluster.streaminfo import microseconds
from keyrange.tools.localcluster import LocalCluster

NOTHING, FORCED = Remains(None, {}), RebuildTerms(force=True)


def offer(name, *copies, cluster="id", shards=2):
    """Each copy is a sequence, a copy, or None. Folders of the release tell no `shards`, and no name."""
    listed = [OfferedCopy(shard, each) if isinstance(each, int) else each for shard, each in enumerate(copies)]
    return FolderOffer(name, cluster, shards, shards and name, [each for each in listed if each])


def taken(plan):
    return [(each.folder, each.applied, each.is_stream_kept) for each in plan.shards]


def test_the_most_advanced_sound_copy_is_taken():
    offers = [offer("a", 5, OfferedCopy(1, 8, problem="is damaged")), offer("b", 7, OfferedCopy(1, 8, True))]
    plan = make_plan([*offers, offer("c", 6, 8)], NOTHING, RebuildTerms())
    assert taken(plan) == [("b", 7, False), ("c", 8, False)]
    assert plan.shards[1].passed_over == ("the copy in a is damaged",)
    assert plan.new_map.id == "id" and sorted(plan.new_map.holders[1]) == ["a", "b", "c"]


@pytest.mark.parametrize("further", [{"applied": 6}, {"is_known": False}])
def test_a_copy_that_may_be_further_is_passed_over_only_by_force(further):
    offers = [offer("a", OfferedCopy(0, problem="is damaged", **further), 5), offer("b", 5, 5), offer("c", 4, 5)]
    for terms in RebuildTerms(), RebuildTerms(nodes=3, give_up={0}):
        with pytest.raises(
            keyrange.InvalidInputError, match=r"from b, where it ends at 5; the copy in a .*engine repair"
        ):
            make_plan(offers, NOTHING, terms)
    assert taken(make_plan(offers, NOTHING, FORCED))[0] == ("b", 5, False)
    assert taken(make_plan(offers, Remains(None, {0: StreamRemains(1, 6)}), RebuildTerms()))[0] == ("b", 5, True)


def test_a_stream_that_has_gone_back_is_replaced():
    remains = Remains(NodeMap("id", list("ab"), [list("ab")]), {0: StreamRemains(1, 20)})

    def plan(first, second, terms):
        return taken(make_plan([offer("a", first, shards=1), offer("b", second, shards=1)], remains, terms))

    astray = OfferedCopy(0, 9, clock=90, is_astray=True)
    assert plan(OfferedCopy(0, 5, clock=50), astray, RebuildTerms()) == [("b", 9, False)]
    assert plan(20, OfferedCopy(0, 20, is_in_doubt=True), RebuildTerms()) == [("b", 20, False)]
    for has_gone_on in OfferedCopy(0, 12), OfferedCopy(0, 7, clock=100):
        with pytest.raises(keyrange.InvalidInputError, match=r"the copy in a .* may have other writes.* move its"):
            plan(has_gone_on, astray, RebuildTerms())
        assert plan(has_gone_on, astray, FORCED) == [("b", 9, False)]


def one_shard(*copies, stream=None, terms=RebuildTerms(), holders="abc"):  # noqa: B008
    remains = Remains(NodeMap("id", list(holders), [list(holders)]), {0: stream}) if stream else NOTHING
    return taken(
        make_plan([offer(name, each, shards=1) for name, each in zip("abcd", copies, strict=False)], remains, terms)
    )


def test_a_repaired_copy_is_taken_only_if_nothing_else_has_more():
    repaired = OfferedCopy(0, 9, has_gaps=True)
    assert one_shard(repaired, 9, 9) == [("b", 9, False)]
    assert one_shard(repaired, OfferedCopy(0, 9, is_in_doubt=True), 8) == [("b", 9, False)]
    for other in 8, repaired:
        with pytest.raises(keyrange.InvalidInputError, match=r"in b ends at \d, but may have rows that a repair"):
            one_shard(repaired, other, 8)
    assert one_shard(repaired, 8, 8, terms=FORCED) == [("a", 9, False)]
    assert one_shard(repaired, terms=RebuildTerms(nodes=1)) == [("a", 9, False)]

    offers = [offer(name, each, shards=1) for name, each in zip("abc", (repaired, 7, 6), strict=True)]
    assert taken(make_plan(offers, Remains(None, {0: StreamRemains(8, 9)}), RebuildTerms())) == [("b", 7, True)]
    with pytest.raises(keyrange.InvalidInputError, match="a repair has left out"):
        make_plan(offers, Remains(None, {0: StreamRemains(9, 9)}), RebuildTerms())


def at(sequence, time, **fields):
    return OfferedCopy(0, sequence, timestamp=time, clock=time, **fields)


@pytest.mark.parametrize("stream", [None, StreamRemains(1, 3), StreamRemains(1, 9)])
@pytest.mark.parametrize(
    ("one", "other"),
    [
        (at(9, 90, lost_at=100), at(12, 120)),
        (at(9, 90, lost_at=200), at(12, 120)),
        (at(9, 90, lost_at=100), at(12, 120, lost_at=130)),
        (at(9, 90), at(9, 120, is_astray=True)),
        (at(9, 130), at(12, 120)),
    ],
)
def test_copies_that_have_parted_are_told_whatever_nats_has_now(stream, one, other):
    with pytest.raises(keyrange.InvalidInputError, match="may have other writes"):
        one_shard(one, one, other, stream=stream)


@pytest.mark.parametrize("stream", [None, StreamRemains(1, 3)])
def test_copies_that_are_only_behind_need_no_force(stream):
    furthest = at(10, 95, lost_at=101)
    assert one_shard(at(9, 90, lost_at=100), furthest, at(2, 20), stream=stream) == [("b", 10, False)]
    rebuilt = at(9 + LEAST_GAP, 500)
    assert one_shard(at(9, 90, lost_at=100), rebuilt, rebuilt, stream=stream) == [("b", 9 + LEAST_GAP, False)]


def test_a_replaced_node_s_copy_does_not_stand_in_for_a_present_one():
    with pytest.raises(TooFewFoldersError, match="of node d"):
        one_shard(5, 8, 8, stream=StreamRemains(1, 3), holders="bcd")
    assert one_shard(5, 8, 8, 9, stream=StreamRemains(1, 3), holders="bcd") == [("d", 9, False)]

    old, *present = (offer(name, at(each, each), shards=1) for name, each in zip("abcd", (5, 8, 8, 9), strict=True))
    offers = [old._replace(nodes=list("abc")), *(each._replace(nodes=list("bcd")) for each in present)]
    for remains in NOTHING, Remains(NodeMap("id", list("abc"), [list("abc")]), {0: StreamRemains(1, 3)}):
        with pytest.raises(TooFewFoldersError, match="of node d"):
            make_plan(offers[:3], remains, RebuildTerms())
        assert taken(make_plan(offers, remains, RebuildTerms())) == [("d", 9, False)]
        assert taken(make_plan(offers[:3], remains, RebuildTerms(nodes=3))) == [("b", 8, False)]
    assert taken(make_plan([*offers[1:3], offers[3]._replace(node=None)], NOTHING, RebuildTerms())) == [("d", 9, False)]
    with pytest.raises(TooFewFoldersError, match="of node d"):
        make_plan([offers[0]._replace(node="b"), *offers[1:3]], NOTHING, RebuildTerms())


def test_a_stream_s_later_messages_are_not_given_up_while_a_node_that_may_have_them_is_missing():
    copy, later, two = at(8, 80, is_astray=True), StreamRemains(1, 12, last_at=120), RebuildTerms(nodes=2)
    with pytest.raises(keyrange.InvalidInputError, match="node c may have acknowledged them"):
        one_shard(copy, copy, stream=later, terms=two)
    assert one_shard(copy, copy, stream=later, terms=FORCED) == one_shard(copy, copy, copy, stream=later)
    assert one_shard(copy, copy, stream=StreamRemains(1, 3, last_at=30), terms=two) == [("a", 8, False)]


def test_the_folder_of_a_node_without_the_lost_shard_is_waited_for_too():
    remains = Remains(NodeMap("id", list("abcd"), [list("abc"), list("bcd")]), {1: StreamRemains(1, 5)})
    with pytest.raises(TooFewFoldersError, match="shard 1 has 2 of its 3"):
        make_plan([offer("a", 5, None), offer("b", 5, 5), offer("c", 5, 5)], remains, RebuildTerms())


def test_a_folder_that_nats_has_all_of_waits_for_those_that_may_have_more():
    with pytest.raises(TooFewFoldersError, match="1 of its 3 copies"):
        one_shard(3, stream=StreamRemains(1, 3))
    with pytest.raises(keyrange.InvalidInputError, match="nothing to rebuild"):
        one_shard(3, 3, 3, stream=StreamRemains(1, 3))


def test_a_note_of_a_loss_alone_replaces_a_stream_only_by_force():
    remains = Remains(NodeMap("id", ["a"], [["a"]]), {0: StreamRemains(50, 100)})
    offers = [offer("a", OfferedCopy(0, 9, is_astray=True, lost_at=1), shards=1)]
    with pytest.raises(keyrange.InvalidInputError, match="delete the file stream-lost-writes"):
        make_plan(offers, remains, RebuildTerms())
    assert taken(make_plan(offers, remains, FORCED)) == [("a", 9, False)]


def test_it_waits_for_every_copy_unless_told_otherwise():
    offers = [offer("a", 5, 5), offer("b", 5, 6)]
    with pytest.raises(TooFewFoldersError, match="shard 0 has 2 of its 3 copies"):
        make_plan(offers, NOTHING, RebuildTerms())
    with pytest.raises(TooFewFoldersError, match="2 of 4 folders"):
        make_plan(offers, NOTHING, FORCED._replace(nodes=4))
    for terms in FORCED, RebuildTerms(nodes=2):
        assert taken(make_plan(offers, NOTHING, terms)) == [("a", 5, False), ("b", 6, False)]


def test_a_shard_without_a_copy_is_named_and_starts_empty_only_if_given_up():
    with pytest.raises(keyrange.NotFoundError, match="no sound copy of shard 1"):
        make_plan([offer("a", 5, None)], NOTHING, FORCED)
    plan = make_plan([offer("a", 5, None)], NOTHING, FORCED._replace(give_up={0, 1}))
    assert taken(plan) == [("a", 5, False), (None, 0, False)]


def test_the_number_of_shards_is_never_guessed():
    offers = [offer(name, 5, 5, shards=None) for name in "abc"]
    assert make_plan(offers, NOTHING, RebuildTerms()).new_map == NodeMap("id", [], [[], []])
    with pytest.raises(keyrange.InvalidInputError, match="--shards"):
        make_plan(offers[:1], NOTHING, FORCED)
    with pytest.raises(keyrange.InvalidInputError, match="not 1"):
        make_plan(offers, NOTHING, RebuildTerms(shards=1))
    assert len(make_plan(offers[:1], NOTHING, FORCED._replace(shards=2)).shards) == 2


def test_folders_of_two_clusters_are_refused_unless_one_is_empty():
    with pytest.raises(keyrange.InvalidInputError, match="different clusters"):
        make_plan([offer("a", 5, 5), offer("b", 9, 9, cluster="other")], NOTHING, FORCED)
    empty = offer("b", OfferedCopy(0, 9, has_tenants=False), cluster="other")
    assert taken(make_plan([offer("a", 5, 5), empty], NOTHING, FORCED))[0] == ("a", 5, False)


def test_what_nats_still_has_is_kept():
    offers, whole = [offer(name, 5, 5) for name in "abc"], StreamRemains(3, 9)
    node_map = NodeMap("id", [], []).on("abc")._replace(holders=[list("abc")] * 2)
    with pytest.raises(keyrange.InvalidInputError, match="nothing to rebuild"):
        make_plan(offers, Remains(node_map, {0: whole, 1: whole}), FORCED)
    for streams in {0: whole}, {0: whole, 1: StreamRemains(1, 4)}:
        plan = make_plan(offers, Remains(node_map, streams), RebuildTerms())
        assert plan.new_map is None and [(each.shard, each.is_stream_kept) for each in plan.shards] == [(1, False)]
    assert taken(make_plan(offers, Remains(None, {0: whole}), RebuildTerms())) == [("a", 5, True), ("a", 5, False)]
    with pytest.raises(keyrange.InvalidInputError, match="starts at 8"):
        make_plan(offers, Remains(None, {0: StreamRemains(8, 9)}), RebuildTerms())
    other = Remains(node_map._replace(id="other"), {0: whole, 1: whole._replace(is_older=True)})
    assert taken(make_plan(offers, other, RebuildTerms())) == [("a", 5, False), ("a", 5, True)]


@contextmanager
def stopped(cluster):
    """Yields the nodes' folders."""
    for node in cluster.nodes.values():
        node.kill()
    yield [cluster.folder / name for name in cluster.nodes]
    for node in cluster.nodes.values():
        node.start()
    cluster.settle()


def delete_stream(store, name):
    store._link.insist(lambda _: store._link.jetstream.delete_stream(name), "")


@pytest.mark.timeout(600)
def test_a_cluster_comes_back_from_its_folders(nats_server, tmp_path, monkeypatch):
    with LocalCluster(tmp_path, 2) as cluster, cluster.connect(timeout=60) as store:
        names = {store.shard_of(name): name for name in map(str, range(20))}
        tables, rows = [store.tenant(names[shard]).table("t") for shard in range(2)], {}

        def write_and_check():
            rows[key := b"%d" % len(rows)] = b"value" * 50
            for table in tables:
                table.put(key, rows[key])
                assert dict(table.scan()) == rows

        for table in tables:
            table.load((first := {b"loaded %d" % number: b"value" for number in range(500)}).items())
        rows |= first
        cluster.settle()
        while any(len(json.loads(each.read_text()).get("nodes", ())) < 3 for each in tmp_path.glob("*/node.json")):
            time.sleep(0.1)
        cluster.nodes["node-0"].kill()
        # As the folder of a node that was replaced long ago.
        with occupy(replaced := shutil.copytree(tmp_path / "node-0", tmp_path / "replaced")) as papers:
            papers.sign(papers.cluster_id, 2, "replaced")
        write_and_check()
        cluster.settle()
        # As if this client had seen the end of a stream that no node has applied.
        store._shards[0].saw(5000)
        cluster_id = store._map().id

        with stopped(cluster) as folders:
            with keyrange.open(folders[0] / "shard-000", readonly=True) as copy:
                file, offset, length = copy.tenant(names[0]).table("t").extents()[0]
            overwrite(folders[0] / "shard-000" / file, offset + length // 3, b"damage")
            for number, server in enumerate(cluster.servers):
                server.kill()
                shutil.rmtree(tmp_path / f"nats-{number}")
            for server in cluster.servers:
                server.start()
            for server in cluster.servers:
                server.wait_for_port()
            outcome = engine("node", folders[1], cluster.address)
            assert outcome.status == 1 and "engine rebuild" in outcome.err
            with pytest.raises(keyrange.NotFoundError):
                cluster.connect()

            with occupy(tmp_path / "newcomer") as papers:
                enter(store._link, papers, 3)
            assert "engine rebuild" in engine("node", folders[1], cluster.address).err
            outcome = engine("rebuild", cluster.address, *folders[:2], "--wait", 0)
            assert outcome.status == 1 and "2 of its 3 copies" in outcome.err
            assert "--nodes N" in outcome.err and "--force" not in outcome.err
            outcome = engine("rebuild", cluster.address, *folders[:2], replaced, "--wait", 0)
            assert outcome.status == 1 and "of node node-2" in outcome.err
            with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
                patch.setattr(meeting, "change_map", lambda *_: 1 / 0)
                keyrange.rebuild_cluster(folders[0], cluster.address, force=True, give_up=[0])
            assert "engine rebuild" in engine("node", tmp_path / "another", cluster.address).err
            with ThreadPoolExecutor(3) as machines:
                reports = list(machines.map(keyrange.rebuild_cluster, folders, [cluster.address] * 3))
            assert reports[0] == reports[1] == reports[2] and "is damaged" in reports[0][0].passed_over[0]
            assert not any(each.folder.endswith("node-0") for each in reports[0])
            assert "nothing to rebuild" in engine("rebuild", cluster.address, *folders, "--force").err
        assert store._map().id == cluster_id and store._shards[0].now()
        write_and_check()
        assert "another node is running" in engine("rebuild", cluster.address, folders[0]).err

        # The nodes replace a lost object store by themselves, once one of them needs a checkpoint.
        cluster.nodes["node-2"].kill()
        shutil.rmtree(folders[2])
        delete_stream(store, "OBJ_keyrange-snapshots")
        cluster.nodes["node-2"].start()
        cluster.settle()

        delete_stream(store, "keyrange-shard-001")
        while not all("engine rebuild" in each.status for each in store.status() if each.shard == 1):
            time.sleep(0.1)
        with stopped(cluster):
            assert [each.shard for each in keyrange.rebuild_cluster(folders, cluster.address)] == [1]
        write_and_check()

        with stopped(cluster):
            delete_stream(store, "KV_keyrange")
            assert "engine rebuild" in engine("node", tmp_path / "another", cluster.address).err
            for folder in folders:
                # As the release writes them.
                (folder / "node.json").write_text(json.dumps({"format": 1, "cluster": cluster_id}))
            outcome = engine("rebuild", cluster.address, *folders)
            assert outcome.status == 0 and outcome.out.count("kept") == 2
        write_and_check()


def test_an_earlier_map_takes_neither_a_copy_nor_the_later_members_from_a_folder(nats_server, tmp_path):
    with LocalCluster(tmp_path, 1) as cluster, cluster.connect(timeout=60) as store:
        store.tenant("acme").table("t").put(b"k", b"v")
        with stopped(cluster) as folders:
            # As the folder of a node that joined, and took writes, after the time that NATS has gone back to.
            with occupy(later := shutil.copytree(folders[0], tmp_path / "later")) as papers:
                papers.note_nodes(members := ["gone", "later", "node-0"])
            write_copy(later, 1000)
        cluster.add_node("later")
        eventually((later / "shard-000" / LOSS_NOTE).exists)
        assert "later" not in store._map().holders[0]
        time.sleep(8 * ROUND_SECONDS)
        assert (later / "shard-000").exists() and json.loads((later / "node.json").read_text())["nodes"] == members


def test_another_cluster_that_has_been_written_to_is_left_alone(link, bare_nats, tmp_path):
    with occupy(tmp_path / "living") as papers:
        enter(link, papers, 1)
    link.insist(lambda _: link.jetstream.publish(link.names.subject("log", 0), b"a write"), "")
    with occupy(tmp_path / "old") as papers:
        papers.sign("an earlier one", 1, "old")
    with pytest.raises(keyrange.InvalidInputError, match="has been written to"):
        keyrange.rebuild_cluster(papers.path, bare_nats.address, cluster=link.names.cluster, force=True, give_up=[0])


def write_copy(folder, sequence, timestamp=0):
    """Returns the extent of the copy's one row."""
    state = State(str(folder / "shard-000"), "")
    with closing(state.store) as store:
        store.tenant("acme").table("t").put(b"k", b"value" * 50)
        state.notes.note(StreamProgress(sequence, timestamp=timestamp))
        store.flush()
        return store.tenant("acme").table("t").extents()[0]


def test_a_stream_with_other_messages_is_told_by_their_timestamps(link, bare_nats, tmp_path):
    with occupy(tmp_path) as papers:
        enter(link, papers, 1)
    stream, options = link.names.stream(0), {"cluster": link.names.cluster, "nodes": 1}
    write_copy(tmp_path, 1, stored_at := microseconds(ask(link, "MSG.GET", stream, seq=1)["message"]["time"]))
    with pytest.raises(keyrange.InvalidInputError, match="nothing to rebuild"):
        keyrange.rebuild_cluster(tmp_path, bare_nats.address, **options)
    write_copy(tmp_path, 1, stored_at - 1)
    assert not keyrange.rebuild_cluster(tmp_path, bare_nats.address, **options)[0].is_stream_kept
    assert info_of(link, stream)["state"]["first_seq"] > 2


def test_every_machine_hears_of_a_refusal(link, bare_nats, tmp_path):
    folders = [tmp_path / name for name in "abc"]
    for sequence, folder in enumerate(folders, 7):
        with occupy(folder) as papers:
            papers.sign("id", 1, folder.name)
        file, offset, length = write_copy(folder, sequence)
    overwrite(folders[2] / "shard-000" / file, offset + length // 3, b"damage")

    def rebuild(folder):
        # The last one is still listening when the others have heard enough.
        time.sleep(2 * meeting.LISTENING_SECONDS * (folder == folders[2]))
        with pytest.raises(keyrange.InvalidInputError) as refusal:
            keyrange.rebuild_cluster(folder, bare_nats.address, cluster=link.names.cluster, wait=30)
        return str(refusal.value)

    with ThreadPoolExecutor(3) as machines:
        assert all("ends at 9, but is damaged" in each for each in machines.map(rebuild, folders))
    assert keyrange.repair(folders[2] / "shard-000").lost
    shutil.rmtree(*folders[2].glob("shard-000/damaged-*"))
    with pytest.raises(keyrange.InvalidInputError, match="a repair has left out"):
        keyrange.rebuild_cluster(folders, bare_nats.address, cluster=link.names.cluster)
    shutil.rmtree(folders[2] / "shard-000")
    assert keyrange.rebuild_cluster(folders, bare_nats.address, cluster=link.names.cluster, nodes=3)[0].applied == 8


def test_a_damaged_copy_says_how_far_it_is_if_it_can(tmp_path):
    with occupy(tmp_path) as papers:
        file, offset, length = write_copy(tmp_path, 7)
        overwrite(tmp_path / "shard-000" / file, offset + length // 3, b"damage")
        (copy,) = offer_of(papers).copies
        assert (copy.applied, copy.is_known) == (7, True) and "is damaged" in copy.problem
        (tmp_path / "shard-000" / file).unlink()
        assert not offer_of(papers).copies[0].is_known


@pytest.mark.parametrize("garbled", [b"", b"\xff{", b"[]", b"{}", b'{"cluster": "id", "format": "1"}'])
def test_damaged_papers_are_named_and_their_folder_is_passed_over(link, tmp_path, garbled):
    write_copy(tmp_path, 7)
    (tmp_path / "node.json").write_bytes(garbled)
    with occupy(tmp_path) as papers:
        with pytest.raises(keyrange.CorruptionError, match=r"has a damaged node\.json"):
            enter(link, papers, 1)
        damaged = offer_of(papers)
    plan = make_plan([damaged, offer("b", 7, shards=1), offer("c", 7, shards=1)], NOTHING, RebuildTerms())
    assert taken(plan) == [("b", 7, False)] and "damaged node.json" in plan.shards[0].passed_over[0]
    with pytest.raises(keyrange.InvalidInputError, match="ends at 7, but has a damaged node"):
        make_plan([damaged, offer("b", 6, shards=1), offer("c", 6, shards=1)], NOTHING, RebuildTerms())
