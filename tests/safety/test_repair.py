import os
import re
from pathlib import Path

import pytest
from stores import contents, files_of, flip, only, overwrite, rows

import keyrange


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
