import shutil
from collections import Counter
from pathlib import Path

import pytest
from commandline import engine
from places import World
from scale import rounds
from stores import flip, only, rows

import keyrange
from keyrange import Column, InvalidInputError, NotFoundError, UnavailableError
from keyrange.collections.placement import shard_for

COLUMNS = [Column("name", "text", search=True), Column("n", "int")]
IDS = [b"%d" % n for n in range(10_000)]


@pytest.fixture
def spread(sharded):
    things = sharded.tenant("acme").create_collection("things", COLUMNS, spread=True)
    things.put_many({str(n): {"name": f"thing {n}", "n": n} for n in range(60)})
    return things


def test_placement_never_changes():
    assert [shard_for(name, 16) for name in (b"acme", b"DE", "大学".encode(), b"0")] == [6, 8, 15, 8]


@pytest.mark.parametrize("shards", [4, 8])
def test_ids_spread_evenly(shards):
    counts = Counter(shard_for(id, shards) for id in IDS)
    assert len(counts) == shards and all(abs(count * shards / len(IDS) - 1) <= 0.1 for count in counts.values())


def test_one_more_shard_takes_only_its_share():
    moved = [shard_for(id, 5) for id in IDS if shard_for(id, 4) != shard_for(id, 5)]
    assert set(moved) == {4} and len(moved) <= 0.22 * len(IDS)


@pytest.mark.parametrize("seed", range(rounds(2, 100)))
def test_a_spread_collection_answers_as_one_store(sharded, seed):
    """The expected answers are those that the plain store is held to, scores included."""
    world = World(f"spread {seed}")
    places = sharded.tenant("acme").create_collection("places", world.columns, spread=True)
    for shards in 3, 3, 5, 5, 2, 4:
        world.change(places)
        sharded.reshard(shards)
        world.chance.choice([sharded.flush, sharded.compact, sharded.stats])()
        world.check(places, 15)


def test_a_spread_collection_refuses_what_needs_one_shard(sharded, spread, tmp_path):
    acme = sharded.tenant("acme")
    for call in (
        lambda: acme.create_collection("other", [Column("n", "int", unique=True)], spread=True),
        lambda: spread.alter_column("n", unique=True),
        lambda: acme.snapshot().collection("things"),
        lambda: acme.transact(lambda tx: tx.collection("things")),
        lambda: acme.jobs.delete_where("things", {}),
        lambda: acme.create_collection("things", COLUMNS, exist_ok=True),
        lambda: sharded.set_quota("acme", keyrange.Quota(max_records=1)),
        lambda: sharded.export_tenant("acme", tmp_path / "export"),
    ):
        with pytest.raises(InvalidInputError, match="spread"):
            call()
    assert (acme.collections(), acme.usage().records, sharded.tenants()) == (["things"], 60, ["acme"])


def test_a_refused_batch_or_change_touches_no_shard(spread):
    spread.update("7", {"n": None})
    before = list(spread.scan())
    batch = [(f"new {n}", {}) for n in range(20)] + [("bad", {"n": "x"})]
    for call in (
        lambda: spread.put_many(batch),
        lambda: spread.load(batch),
        lambda: spread.alter_column("n", required=True),
    ):
        with pytest.raises(InvalidInputError):
            call()
    assert list(spread.scan()) == before
    spread.put_many(batch[:-1])


def test_versions_and_changed_columns_survive_a_reshard(sharded, spread):
    spread.drop_columns("name")
    spread.add_column(Column("size", "int", default=3, index=True))
    for n in range(30):
        spread.delete(str(n), source_version=n)
    assert sharded.plan_reshard(7).moves == sharded.reshard(7) != (0, 0)
    assert [spread.source_version(str(n)) for n in range(30)] == list(range(30))
    assert spread.get_many(["59", "0", "59"]) == [{"n": 59, "size": 3}, None, {"n": 59, "size": 3}]
    assert spread.count(where={"size": 3}) == 30


@pytest.mark.parametrize("drop", ["collection", "tenant"])
def test_dropping_takes_every_part(sharded, spread, drop):
    acme = sharded.tenant("acme")
    acme.drop_collection("things") if drop == "collection" else sharded.drop_tenant("acme")
    assert sharded.layout() == []
    assert len(acme.create_collection("things", COLUMNS, spread=True)) == 0
    with pytest.raises(NotFoundError):
        spread.get("1")


def test_a_search_names_the_shard_that_it_missed(sharded, spread, tmp_path):
    with pytest.raises(UnavailableError, match="shard 0"):
        spread.search(timeout=1e-9)
    sharded.backup(tmp_path / "copy")
    missing = (sharded.shard_of("acme") + 1) % 3
    shutil.rmtree(tmp_path / "copy" / f"shard-00{missing}")
    with keyrange.open_sharded(tmp_path / "copy") as copy:
        with pytest.raises(UnavailableError, match=f"shard {missing}"):
            copy.tenant("acme").collection("things").search("thing")
        assert [problem.message for problem in copy.verify().problems] == [f"shard-00{missing}: the folder is missing"]


def test_a_tenant_opens_only_its_shard(sharded):
    sharded.tenant("acme").table("t").load(rows(5))
    with keyrange.open_sharded(sharded.path, readonly=True) as reader:
        extent = reader.tenant("acme").table("t").extents()[0]
        assert list(reader._home._engines) == [reader.shard_of("acme")]
    assert Path(sharded.path, extent.file).is_file()


def test_each_kind_of_folder_is_opened_as_what_it_is(sharded, tmp_path):
    keyrange.open(tmp_path / "plain").close()
    with pytest.raises(InvalidInputError, match="open_sharded"):
        keyrange.open(sharded.path)
    with pytest.raises(InvalidInputError, match="plain"):
        keyrange.open_sharded(tmp_path / "plain")
    with pytest.raises(NotFoundError):
        keyrange.open_sharded(tmp_path / "none", readonly=True)
    assert not (tmp_path / "none").exists()


def test_the_commands_work_on_a_sharded_folder(folder, tmp_path):
    (tmp_path / "in.csv").write_text("t,name\n" + "".join(f"t{n % 9},word{n}\n" for n in range(90)))
    engine("shard", "create", folder, 2)
    engine("import", folder, tmp_path / "in.csv", "--collection", "c", "--tenant-column", "t", "--search", "name")
    plan = engine("shard", "plan", folder, 4, "--json").json
    assert engine("shard", "reshard", folder, 4, "--json").json["tenants"] == plan["moves"]["tenants"] > 0
    assert engine("shard", "plan", folder, "--json").json["before"] == plan["after"]
    assert "Would move" in engine("shard", "plan", folder, 1).out
    assert engine("compact", folder, "--json").json["after"]["log_bytes"] == 0
    assert engine("backup", folder, tmp_path / "copy").status == 0
    assert engine("search", tmp_path / "copy", "t4", "c", "word13", "--json").json["id"] == "14"
    extent = engine("inspect", folder, "--tenant", "t4", "--json").json["tables"][0]["extents"][0]
    flip(only(folder, extent["file"]), extent["offset"] + 20)
    assert extent["file"].split("/")[0] in engine("verify", folder).out
    engine("repair", folder)
    assert engine("verify", folder).status == 0
