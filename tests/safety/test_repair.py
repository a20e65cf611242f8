import os
import re
from pathlib import Path

import pytest
from children import in_child
from commandline import engine
from stores import contents, files_of, flip, only, overwrite, rows

import keyrange
from keyrange import Column
from keyrange.jobs import steps


@pytest.fixture
def truth(folder):
    with keyrange.open(folder, auto_compact=False, block_size=256) as store:
        store.load((store.tenant(name).table("t"), rows(200)) for name in ("a", "b", "gone"))
        store.tenant("a").table("typed", keys="tuple", values="msgpack").put((1, "x"), {"n": 1})
        store.compact()
        store.tenant("a").table("t").put_many(rows(200, b"newer")[::4])
        store.tenant("a").table("t").delete(b"key000001")
        store.drop_tenant("gone")
        store.flush()
        for key in b"first", b"second", b"third":
            store.tenant("b").table("t").put(key, b"logged " + key)
        return contents(store)


def repaired(folder):
    report = keyrange.repair(folder)
    with keyrange.open(folder) as store:
        assert store.verify().problems == []
        return report, contents(store)


def test_a_sound_store_is_left_alone(folder, truth):
    before = sorted(os.listdir(folder))
    assert repaired(folder) == (([], [], None), truth)
    assert sorted(os.listdir(folder)) == before


@pytest.mark.parametrize("remains", [None, b"", b"junk" * 5000])
def test_table_meta_is_rebuilt_and_deleted_data_stays_deleted(folder, truth, remains):
    catalog = Path(folder, "Table.meta")
    catalog.unlink() if remains is None else catalog.write_bytes(remains)
    report, found = repaired(folder)
    assert (report.lost, found) == ([], truth)
    assert report.found[0].file == "Table.meta"
    assert files_of(report.originals).get("Table.meta") == remains


def test_files_that_a_compaction_left_behind_do_not_bring_data_back(folder, truth):
    inputs = {name: data for name, data in files_of(folder).items() if name[0] == "0"}
    with keyrange.open(folder) as store:
        store.drop_tenant("a")
        store.compact()
    for name, data in inputs.items():
        Path(folder, name).write_bytes(data)
    Path(folder, "Table.meta").unlink()
    assert repaired(folder)[1] == {("b", "t"): truth["b", "t"]}


def test_a_damaged_block_costs_exactly_the_rows_reported(folder, truth):
    keyfile = only(folder, "*.keyfile")
    flip(keyfile, keyfile.read_bytes().index(b"value100", keyfile.read_bytes().index(b"value199")))
    damaged = keyfile.read_bytes()
    report, found = repaired(folder)
    (loss,) = report.lost
    assert loss[1:] == (keyfile.name, "b", "t")
    count, start, stop = re.search(r"(\d+) rows .* from b'(.*)' to before b'(.*)'", loss.message).groups()
    assert found == truth | {("b", "t"): [row for row in truth["b", "t"] if not start <= row[0].decode() < stop]}
    assert len(truth["b", "t"]) - len(found["b", "t"]) == int(count) > 0
    assert files_of(report.originals)[keyfile.name] == damaged


def test_rows_that_a_lost_block_overwrote_or_deleted_do_not_come_back(folder, truth):
    segment = only(folder, "*.segment")
    flip(segment, segment.read_bytes().index(b"newer4"))
    report, found = repaired(folder)
    assert set(found["a", "t"]) < set(truth["a", "t"])
    assert (b"key000002", b"value2") in found["a", "t"]
    assert "older rows" in report.lost[1].message


def test_a_lost_trailer_costs_nothing_while_table_meta_is_sound(folder, truth):
    segment = only(folder, "*.segment")
    os.truncate(segment, segment.stat().st_size - 100)
    report, found = repaired(folder)
    assert (report.lost, found) == ([], truth)


def test_a_damaged_frame_is_named_and_later_ones_are_kept(folder, truth):
    log = only(folder, "*.log")
    overwrite(log, log.read_bytes().index(b"logged first"), b"X")
    report, found = repaired(folder)
    assert [loss[1:] for loss in report.lost] == [(log.name, "b", "t")]
    assert found == truth | {("b", "t"): [row for row in truth["b", "t"] if row[0] != b"first"]}


def test_a_store_in_use_is_refused(folder, truth):
    with keyrange.open(folder):
        flip(only(folder, "*.keyfile"), 100)
        with pytest.raises(keyrange.InvalidInputError, match="open in some process"):
            keyrange.repair(folder)


def damage_middle_of(folder, store, table):
    store.compact()
    file, offset, length = next(each for each in store.layout("a") if each.table == table).extents[0]
    flip(Path(folder, file), offset + length // 3)


@pytest.mark.parametrize(("keys", "key"), [("str", "é{:04}".format), ("tuple", lambda number: ("user", number))])
def test_lost_keys_are_shown_as_they_were_typed(folder, keys, key):
    with keyrange.open(folder, block_size=256) as store:
        store.tenant("a").table("t", keys=keys).load((key(number), bytes(30)) for number in range(500))
        damage_middle_of(folder, store, "t")
    (loss,) = keyrange.repair(folder).lost
    with keyrange.open(folder) as store:
        lost = [number for number in range(500) if key(number) not in store.tenant("a").table("t")]
    assert f"{len(lost)} rows with keys after {key(lost[0] - 1)!r} and before {key(lost[-1] + 1)!r}" in loss.message


def test_a_half_built_index_is_built_again_and_lost_records_can_be_sent_again(folder):
    with keyrange.open(folder, sync=False, run_jobs=False, block_size=256) as store:
        tenant = store.tenant("a")
        things = tenant.create_collection("c", [Column("n", "int", index=True), Column("m", "int")])
        for number in range(300):
            things.put(f"{number:03}", {"n": number, "m": number}, source_version=1)
        job = tenant.jobs.add_index("c", "m")
        for _ in range(3):
            tenant._scope.atomic(lambda scope: steps.advance(scope, job.id, 100))
        damage_middle_of(folder, store, "$c/records")
    lost = in_child(keyrange.repair, folder, seconds=30).lost
    assert re.search(r"collection 'c': \d+ records with ids after '\d+' and before '\d+' are lost", lost[0].message)
    assert keyrange.past_repairs(folder)[0].lost == lost and lost[0].message in engine("repair", folder, "--past").out
    with keyrange.open(folder, sync=False) as store:
        things = store.tenant("a").collection("c")
        assert store.tenant("a").jobs.get(job.id).wait(30).status == "done" and things.columns[1].index
        missing = 300 - len(things)
        assert sum(things.put(f"{n:03}", {"n": n, "m": n}, source_version=1) for n in range(300)) == missing > 0


@pytest.mark.parametrize("how", ["revoke_access_key", "drop_tenant"])
@pytest.mark.parametrize("frames", [1, 2])
def test_a_revocation_is_not_undone_even_as_the_last_write(folder, how, frames):
    with keyrange.open(folder, sync=False) as store:
        secret, others = store.create_access_key("a"), store.create_access_key("b")
        store.flush()
        getattr(store, how)(secret if how == "revoke_access_key" else "a")
    log = only(folder, "*.log")
    for found in list(re.finditer(secret.split(".")[2].encode(), log.read_bytes()))[:frames]:
        flip(log, found.start())
    with pytest.raises(keyrange.CorruptionError):
        keyrange.open(folder)
    assert {loss.tenant for loss in keyrange.repair(folder).lost} == {"a"}
    with keyrange.open(folder) as store:
        assert store.authenticate(others).name == "b"
        with pytest.raises(keyrange.NotFoundError):
            store.authenticate(secret)


def test_a_lost_write_of_rows_costs_no_access_key(folder):
    with keyrange.open(folder) as store:
        secret, table = store.create_access_key("a"), store.tenant("a").table("t")
        for key, value in rows(3):
            table.put(key, value)
    overwrite(log := only(folder, "*.log"), log.read_bytes().index(b"value0"), b"X")
    assert [loss[2:] for loss in keyrange.repair(folder).lost] == [("a", "t")]
    with keyrange.open(folder) as store:
        assert len(store.authenticate(secret).table("t")) == 2


def test_an_empty_store_that_has_lost_table_meta_is_repaired(folder):
    keyrange.open(folder).close()
    Path(folder, "Table.meta").unlink()
    assert repaired(folder)[0].lost == []


@pytest.mark.parametrize("place", ["one range", "under a segment", "log"])
def test_a_damaged_tenant_is_not_exported_and_the_last_export_stays(folder, tmp_path, place):
    export = tmp_path / "a.export"
    with keyrange.open(folder, auto_compact=False) as store:
        table = store.tenant("a").table("t")
        store.load([(table, rows(500)), (store.tenant("b").table("t"), rows(500, b"other"))])
        store.compact()
        if place != "one range":
            table.put(b"newer", b"in the log")
        if place == "under a segment":
            store.flush()
        store.export_tenant("a", export)
        good, damaged = export.read_bytes(), only(folder, "*.log" if place == "log" else "*.keyfile")
        flip(damaged, at := damaged.read_bytes().index(b"in the log" if place == "log" else b"value250"))
        with pytest.raises(keyrange.CorruptionError, match=damaged.name):
            store.export_tenant("a", export)
        store.export_tenant("b", tmp_path / "b.export")
        assert export.read_bytes() == good and len(list(tmp_path.glob("*export*"))) == 2
        flip(damaged, at)
