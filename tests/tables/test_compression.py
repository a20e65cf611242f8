import json
import os
import random
import threading
from itertools import islice

import pytest
from children import eventually, in_children
from stores import files_of, flip

import keyrange
from keyrange import Quota
from keyrange.meta.names import DICTIONARIES
from keyrange.meta.volumes import VolumeWriter
from keyrange.tables import training
from keyrange.tables.loads import compressed
from keyrange.tables.training import training_in
from keyrange.tending.recompressing import recompress

CITIES = "Berlin", "Lisbon", "Nairobi", "Osaka"


def documents(count, start=0, remark="nothing to say"):
    def document(number):
        fields = {
            "number": number,
            "city": CITIES[number % 4],
            "remark": remark,
            "score": random.Random(number).random(),
        }
        return json.dumps(fields | {"address": f"customer{number}@example.com", "active": True}).encode()

    return [(number, document(number)) for number in range(start, start + count)]


def training_of(table):
    return training_in(table._scope.snapshot(), table._key)


def share_stored(store, pairs):
    return store.tenant("acme").usage().bytes / sum(len(value) for _, value in pairs)


@pytest.fixture
def pages(local):
    return local.tenant("acme").table("pages", keys="int", compress=True)


@pytest.mark.parametrize("way", ["put", "put_many", "load", "transact"])
def test_every_way_in_compresses(local, pages, way):
    pairs = documents(3000)
    if way == "put":
        for pair in pairs:
            pages.put(*pair)
    elif way == "transact":
        pages.put_many(pairs[:500])
        local.tenant("acme").transact(lambda transaction: transaction.table("pages").put_many(pairs[500:]))
    else:
        getattr(pages, way)(pairs)
    assert list(pages.scan()) == pairs and pages.get_many([7, 2999]) == [pairs[7][1], pairs[2999][1]]
    assert share_stored(local, pairs) < 0.4


def test_values_of_any_size_and_kind_read_back(pages):
    pages.put_many(documents(500))
    odd = dict(enumerate([b"", b"\0", b"\1\2", os.urandom(5000), bytes(1 << 20), os.urandom(300_000), b"a" * 12]))
    pages.put_many(odd)
    assert pages.get_many(odd) == list(odd.values())


def test_dictionaries_go_wherever_the_table_does(sharded, tmp_path):
    pairs, names = documents(600), ["acme", "b", "c", "d"]
    tables = [sharded.tenant(name).table("pages", keys="int", compress=True) for name in names]
    for table in tables:
        table.put_many(pairs)
    assert sharded.reshard(1).tenants and all(list(table.scan()) == pairs for table in tables)
    sharded.backup(tmp_path / "backup")
    sharded.export_tenant("acme", tmp_path / "export")
    with keyrange.open_sharded(tmp_path / "backup") as backup, keyrange.open(tmp_path / "other") as other:
        for table in backup.tenant("acme").table("pages"), other.import_tenant(tmp_path / "export").table("pages"):
            assert list(table.scan()) == pairs and training_of(table).current
    sharded.tenant("acme").drop_table("pages")
    assert sharded.tenants() == names[1:]


def test_a_table_made_anew_in_a_transaction_does_not_use_the_old_dictionary(local, pages):
    pages.put_many(documents(600))
    with local.tenant("acme").transaction() as transaction:
        transaction.drop_table("pages")
        transaction.table("pages", keys="int", compress=True).put_many(documents(5))
    assert list(local.tenant("acme").table("pages").scan()) == documents(5)


@pytest.mark.parametrize("erase", ["reclaim", "compact"])
@pytest.mark.parametrize("kept", [0, 600])
def test_erasing_takes_deleted_rows_out_of_the_dictionary(folder, store, erase, kept):
    pages = store.tenant("acme").table("pages", keys="int", compress=True)
    pages.put_many(documents(600, 1000, "a secret diagnosis") + documents(kept))
    assert any(b"secret diagnosis" in content for content in training_of(pages).by_number.values())
    with store.tenant("acme").snapshot() as before:
        pages.delete_range(1000)
        getattr(store, erase)()
        assert b"secret" in before.table("pages")[1000]
    assert [name for name, data in files_of(folder).items() if b"secret" in data] == []
    assert list(pages.scan()) == documents(kept)
    settled = training_of(pages)
    getattr(store, erase)()
    assert training_of(pages) == settled


def test_a_table_that_outgrows_its_dictionary_is_trained_anew_with_no_call(folder):
    with keyrange.open(folder, sync=False) as store:
        store.set_history("acme", 60)
        pages = store.tenant("acme").table("pages", keys="int", compress=True)
        pages.put_many(documents(300))
        first, later = (
            training_of(pages).current,
            documents(3000, 300, "an altogether different and rather long remark"),
        )
        pages.put_many(later)
        cursor, before = store.tenant("acme").cursor(), share_stored(store, later)
        eventually(lambda: (now := training_of(pages)).is_settled and first not in now.by_number)
        assert share_stored(store, later) < 0.7 * before and list(pages.scan()) == documents(300) + later
        assert store.tenant("acme").cursor() == cursor


def retrain(store, pages):
    pages.put_many(documents(400, 100_000, os.urandom(8).hex()))
    store.reclaim("acme")
    pages.delete_range(100_000)
    store.reclaim("acme")


@pytest.mark.parametrize("way", ["load", "put_many", "transaction"])
def test_a_write_outlasts_the_dictionary_that_it_began_with(store, way):
    pages, pairs = store.tenant("acme").table("pages", keys="int", compress=True), documents(700)
    pages.put_many(pairs[:600])
    first = training_of(pages).current

    def rest():
        yield from pairs[600:]
        thread = threading.Thread(target=lambda: (pages.put(0, b"x"), retrain(store, pages), pages.put(*pairs[0])))
        thread.start()
        thread.join()
        assert first not in training_of(pages).by_number

    if way == "transaction":
        with store.tenant("acme").transaction() as transaction:
            transaction.table("pages").put_many(rest())
    elif way == "load":
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("keyrange.tables.loads.compressed.first_rows", lambda rows: [])
            pages.load(rest())
    else:
        pages.put_many(rest())
    assert list(pages.scan()) == pairs
    store.reclaim("acme")
    assert list(pages.scan()) == pairs and len(training_of(pages).by_number) == 1


def test_processes_write_and_read_while_others_train_anew(folder):
    with keyrange.open(folder, sync=False) as store:
        pages = store.tenant("acme").table("pages", keys="int", compress=True)

        def work(number):
            for round in range(8):
                pages.put_many(pairs := documents(300, 300 * number, f"round {round}"))
                if number:
                    store.reclaim("acme")
                assert list(pages.scan(300 * number, 300 * number + 300)) == pairs

        in_children(3, work)
        assert list(pages.scan()) == documents(900, 0, "round 7")


def test_dictionaries_stay_within_the_allowance(store):
    store.set_quota("acme", Quota(max_bytes=200_000))
    for number in range(60):
        table = store.tenant("acme").table(f"t{number}", keys="int", compress=True)
        table.put_many(documents(400))
        assert list(table.scan()) == documents(400)
        table.clear()
    held = sum(each.live_bytes for each in store.layout("acme"))
    assert 20_000 < held <= ((128 << 10) + 50_000) // 2


def test_a_repair_reports_the_rows_of_a_lost_dictionary(folder):
    with keyrange.open(folder, auto_compact=False) as store:
        pages = store.tenant("acme").table("pages", keys="int", compress=True)
        pages.put_many([*documents(600), (1000, b"short")])
        store.compact()
        assert pages[1]  # A repair must not go by what this process has read.
        (extent,) = next(each for each in store.layout() if DICTIONARIES[2:].decode() in each.table).extents
    flip(os.path.join(folder, extent.file), extent.offset + 200)
    with keyrange.open(folder, readonly=True) as store, pytest.raises(keyrange.CorruptionError, match="dictionaries"):
        store.tenant("acme").table("pages").get(1)
    assert any("600 rows are lost" in each.message for each in keyrange.repair(folder).lost)
    with keyrange.open(folder) as store:
        assert dict(store.tenant("acme").table("pages")) == {1000: b"short"} and store.verify().problems == []


def test_a_pass_that_begins_as_a_load_ends_does_not_delete_its_dictionary(store, monkeypatch):
    pages, pairs = store.tenant("acme").table("pages", keys="int", compress=True), documents(700)
    rewriter = threading.Thread(target=lambda: list(recompress(pages._scope, pages._key, is_asked=False)))
    first_rows, finish = compressed.first_rows, VolumeWriter.finish

    def rest():
        yield from pairs
        # The load's samples are not in the table, so its dictionary goes; and a later one must not get its number.
        list(recompress(pages._scope, pages._key, is_asked=True))
        pages.put_many(documents(400, 1000, "other"))
        monkeypatch.setattr(VolumeWriter, "finish", finish_late)

    def finish_late(writer):
        rewriter.start()
        rewriter.join(0.2)
        monkeypatch.undo()
        return finish(writer)

    monkeypatch.setattr(compressed, "first_rows", lambda rows: first_rows(islice(rows, 600)))
    pages.load(rest())
    rewriter.join()
    assert list(pages.scan(stop=1000)) == pairs and len(training_of(pages).by_number) == 1


def test_rows_without_their_dictionary_are_found_and_repaired(folder):
    with keyrange.open(folder) as store:
        pages = store.tenant("acme").table("pages", keys="int", compress=True)
        pages.put_many(documents(600))
        pages._scope.drop_table(DICTIONARIES + b"pages")
        assert [each.table for each in store.verify().problems] == ["pages"]
    assert any("600 rows are lost" in each.message for each in keyrange.repair(folder).lost)
    with keyrange.open(folder) as store:
        assert store.verify().problems == [] and not store.tenant("acme").table("pages")


def test_compressing_anew_leaves_a_short_disk_alone(store, monkeypatch):
    pages = store.tenant("acme").table("pages", keys="int", compress=True)
    pages.put_many(documents(600))
    pages.delete(0)
    with monkeypatch.context() as patch:
        patch.setattr(store._engine.upkeep, "is_short_of_room", lambda: True)
        assert [each.table for each in store.reclaim("acme").problems] == ["pages"]
    assert store.reclaim("acme").problems == [] and list(pages.scan()) == documents(599, 1)


def test_training_conflicts_with_no_transaction(store):
    pages = store.tenant("acme").table("pages", keys="int", compress=True)
    pages.put_many(documents(600))
    pages.delete(0)
    with store.tenant("acme").transaction() as transaction:
        assert transaction.tables() == ["pages"] and transaction.usage().records == 599
        assert sum(recompress(pages._scope, pages._key, is_asked=True)) == 599
        transaction.table("pages").put(0, documents(1)[0][1])
    assert list(pages.scan()) == documents(600)


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("way", ["delete", "expire"])
def test_an_export_has_nothing_deleted_or_expired(store, clock, tmp_path, compress, way):
    pages = store.tenant("acme").table("pages", keys="int", compress=compress, ttl=60)
    pages.put_many(documents(600, 1000, "a secret diagnosis"), ttl=5)
    pages.put_many(documents(600))
    clock.now += 5 * (way == "expire")
    pages.delete_range(1000 if way == "delete" else 2000)
    store.export_tenant("acme", tmp_path / "export")
    assert b"secret" not in (tmp_path / "export").read_bytes()
    copy = store.import_tenant(tmp_path / "export", "copy").table("pages")
    assert list(copy.scan()) == documents(600) and copy.expires(0) == pages.expires(0)


@pytest.mark.parametrize("gone_by", ["delete", "expiry"])
@pytest.mark.parametrize("trained_by", ["put", "upkeep"])
def test_training_that_an_erasure_overtakes_stores_nothing_of_its_rows(
    folder, store, clock, monkeypatch, trained_by, gone_by
):
    table, real, overtaken = store.tenant("acme").table("t", keys="int", compress=True, ttl=60), training.train, []
    # A transaction leaves training to others.
    store.tenant("acme").transact(lambda tx: tx.table("t").put_many(documents(2000, remark="top secret remark")))

    def train(*arguments):
        monkeypatch.setattr(training, "train", real)
        if gone_by == "delete":
            table.delete_range(0, 2000)
        else:
            clock.now += 60
        overtaken.append(store.reclaim("acme").problems)
        return real(*arguments)

    monkeypatch.setattr(training, "train", train)
    if trained_by == "put":
        table.put_many(documents(400, start=2000), ttl=1000)
    else:
        list(recompress(table._scope, table._key, is_asked=False))
    assert overtaken == [[]]
    assert [name for name, data in files_of(folder).items() if b"top secret" in data] == []


def test_a_table_is_trained_while_its_rows_keep_changing(store):
    table, pairs, stop = store.tenant("acme").table("t", keys="int", compress=True), documents(2000), threading.Event()
    store.tenant("acme").transact(lambda tx: tx.table("t").put_many(pairs))

    def overwrite():
        while not stop.wait(0.0005):
            store.tenant("acme").transact(lambda tx: tx.table("t").put(*random.choice(pairs)))

    (writer := threading.Thread(target=overwrite)).start()
    try:
        list(recompress(table._scope, table._key, is_asked=False))
    finally:
        stop.set()
        writer.join()
    assert training_of(table).current and list(table.scan()) == pairs
