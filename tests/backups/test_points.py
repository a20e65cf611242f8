"""Saving, listing, restoring and pruning, where nothing fails."""

import os
import pickle
import random
import shutil
import threading
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from children import eventually, in_child, paused_in
from locations import objects, opened, restored, size_of
from stores import bytes_written, contents, format_1_files, holds_deleted_files, lay_out, rows

import keyrange
from keyrange import Backups, Column, InvalidInputError, NotFoundError, Quota
from keyrange.backups.saving import logs
from keyrange.instance.upkeep import Upkeep
from keyrange.tools.bench.timing import collector_paused


@pytest.fixture(params=["folder", "s3"])
def either(request):
    if request.param == "folder":
        return request.getfixturevalue("backups")
    return request.getfixturevalue("bucket").backups(os.urandom(8).hex())


def noise(count, size=1000, seed=0):
    chance = random.Random(seed)
    return [(b"%08d" % number, chance.randbytes(size)) for number in range(count)]


def test_each_point_restores_the_store_as_it_was(local, either, tmp_path):
    states, steps = {}, [
        lambda: None,
        lambda: [local.tenant(name).table("t").put_many(rows(50)) for name in "abcd"],
        local.flush,
        lambda: local.tenant("a").table("big").load(noise(5000)),
        lambda: local.tenant("b").table("t").delete_range(b"key000010"),
        lambda: local.drop_tenant("c"),
        local.compact,
    ]  # fmt: skip
    for step in steps:
        step()
        states[either.save(local)] = contents(local)
    assert either.points() == list(states) and [point.id for point in states] == list(range(1, 8))
    assert [point.bytes_sent for point in either.points(last=2)] == [point.bytes_sent for point in states][-2:]
    for point, state in states.items():
        assert restored(either, tmp_path, point) == state
    assert either.verify().problems == []
    assert either.prune(keep=0).points == 6
    assert (either.points(), restored(either, tmp_path)) == ([point], state)
    assert either.verify().problems == []


def test_a_restored_store_has_everything_and_takes_writes(local, backups, tmp_path):
    acme = local.tenant("acme")
    local.set_quota("acme", Quota(max_records=1000))
    local.set_history("acme", 3600)
    secret, cursor = local.create_access_key("acme"), acme.cursor()
    acme.create_collection("shops", [Column("name", "text", search=True)]).put("1", {"name": "corner bakery"})
    acme.table("pages", keys="str", compress=True, ttl=3600).put_many(
        (str(n), b"page %d " % n * 40) for n in range(300)
    )
    backups.save(local)
    assert backups.restore(tmp_path / "new").id == 1
    with opened(tmp_path / "new") as new:
        tenant = new.authenticate(secret)
        assert (new.lag, tenant.quota(), tenant.table("pages")["7"]) == (None, Quota(max_records=1000), b"page 7 " * 40)
        assert len(list(tenant.changes(after=cursor))) == 301
        tenant.collection("shops").put("2", {"name": "bakery two"})
        new.compact()
        assert (len(tenant.collection("shops").search("bakery")), new.verify().problems) == (2, [])


def test_a_save_sends_only_what_is_new(local, backups, location):
    table = local.tenant("acme").table("t")
    table.load(noise(6000))
    table.put_many(noise(200, seed=1))
    assert backups.save(local).bytes_sent == size_of(location) > 6_200_000
    before = size_of(location)
    table.put(b"one", b"more")
    # Another object, as a nightly process would have.
    assert Backups(location).save(local).bytes_sent == size_of(location) - before < 1000
    assert backups.save(local).bytes_sent < 1000


def test_a_save_keeps_no_file_on_the_disk(store, table, backups, folder):
    with collector_paused():
        table.load(rows(10))
        table.put(b"k", b"v")
        backups.save(store)
        store.compact()
        eventually(lambda: not holds_deleted_files(folder), seconds=5)


def test_a_load_is_not_sent_again_when_it_is_published(store, backups, monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        patch.setattr(Upkeep, "publish_load", lambda _: None)
        store.tenant("acme").table("t").load(noise(500))
    assert backups.save(store).bytes_sent > 500_000
    assert restored(backups, tmp_path) == contents(store)
    with keyrange.open(tmp_path / "other") as other:
        assert backups.restore_tenant(other, "acme").table("t") == store.tenant("acme").table("t")
    store.flush()
    assert backups.save(store).bytes_sent < 2000


@pytest.mark.parametrize("batch", [1, 40])
def test_sustained_writes_send_no_more_than_the_store_writes(folder, backups, batch):
    chance, sent, points = random.Random(1), 0, 80
    with keyrange.open(folder, sync=False, log_size=1 << 20) as store, bytes_written() as written:
        tables = [store.tenant(str(number)).table("t") for number in range(20)]
        for _ in range(points):
            for _ in range(200 // batch):
                chance.choice(tables).put_many((chance.randbytes(16), chance.randbytes(300)) for _ in range(batch))
            sent += backups.save(store).bytes_sent
    # The location's own writes were counted too.
    written_by_store = sum(written) - sent
    # With the right timing a save finds every byte that the store writes, and each point has a record of its own.
    assert 4_000_000 < sent <= written_by_store + points * 1024


def test_a_slow_stores_log_does_not_end_up_in_a_piece_for_each_save(
    table, store, backups, location, monkeypatch, tmp_path
):
    monkeypatch.setattr(logs, "RUN", 8)
    monkeypatch.setattr(logs, "MANY_PIECES", 0)
    with backups.save(store) and backups.follow(tmp_path / "standby", interval=0.01):
        for key, value in rows(43):
            table.put(key, value)
            backups.save(store)
    backups.prune(keep=0)
    assert len(objects(location, "*.frames")) <= 44 // 8 + 8
    with backups.follow(tmp_path / "standby") as standby:
        assert restored(backups, tmp_path) == contents(store) == contents(standby)


def test_a_point_is_chosen_by_itself_its_id_or_a_time(table, store, backups, tmp_path):
    points = []
    for number in range(5):
        table.put(b"n", b"%d" % number)
        points.append(backups.save(store))

    def value_at(at):
        return int(restored(backups, tmp_path, at)["acme", "events"][0][1])

    just = timedelta(microseconds=1)
    assert [value_at(point.time) for point in points] == [value_at(point.id) for point in points] == [0, 1, 2, 3, 4]
    assert [value_at(points[3].time - just), value_at(datetime.max.replace(tzinfo=UTC))] == [2, 4]
    (other := Backups(tmp_path / "other")).save(store)
    for at, error in (
        (points[0].time - just, NotFoundError),
        (6, NotFoundError),
        (other.points()[0], NotFoundError),
        (datetime.now(), InvalidInputError),
        ("yesterday", TypeError),
    ):
        with pytest.raises(error):
            backups.restore(tmp_path / "never", at)
        assert not (tmp_path / "never").exists()


def test_pruning_goes_by_age_and_a_clock_that_was_behind_costs_no_point(store, table, backups, clock, tmp_path):
    for step in 0, 100, 100, -500, 600:
        clock.now += step
        table.put(b"%d" % step, b"")
        backups.save(store)
    assert backups.prune(keep=float("inf")) == (0, 0)
    assert backups.prune(keep=timedelta(seconds=150)).points == 2
    clock.now += 10**6
    assert (backups.prune().points, [point.id for point in backups.points()]) == (2, [5])
    with pytest.raises(NotFoundError, match="no point 1"):
        backups.restore(tmp_path / "never", 1)
    with pytest.raises(InvalidInputError):
        backups.prune(keep=-1)


def test_a_clock_that_was_ahead_spoils_no_later_point(store, backups, clock, tmp_path):
    start, points = clock.now, []
    for offset in 0, 10**7, 20, 30, 10**7, 50:
        clock.now = start + offset
        points.append(backups.save(store))
    assert [point.time.timestamp() - start for point in points] == [0, 10**7, 20, 30, 10**7, 50]
    for number, (seconds, expected) in enumerate({10: 1, 25: 3, 49: 4, 50: 6}.items()):
        assert backups.restore(tmp_path / str(number), points[0].time + timedelta(seconds=seconds)).id == expected
    assert backups.prune(keep=25).points == 3
    clock.now = start - 1000
    assert (backups.prune(keep=1).points, backups.prune(keep=0).points) == (0, 2)


def test_a_clock_that_was_behind_spoils_no_earlier_point(store, backups, location, clock, tmp_path):
    start, points = clock.now, []
    for offset in 0, 100, 200, -(10**8), 300, 299, 310:
        clock.now = start + offset
        points.append(backups.save(store))
    (location / "points/000000000/006").unlink()
    for point in points[:4]:
        assert backups.restore(tmp_path / str(point.id), point.time) == point
    clock.now = start - 5
    assert backups.prune(keep=3600).points == 0


def test_a_restore_removes_only_its_own_files(sharded, backups, tmp_path):
    def leave_a_file_and_fail(*_):
        (path / "router" / "notes.txt").write_text("mine")
        raise KeyboardInterrupt

    sharded.tenant("acme").table("t").load(rows(5))
    backups.save(sharded)
    (path := tmp_path / "new").mkdir()
    (path / ".env.load").write_text("mine")
    with pytest.raises(KeyboardInterrupt):
        backups.restore(path, progress=leave_a_file_and_fail)
    assert sorted(str(each.relative_to(path)) for each in path.rglob("*")) == [
        ".env.load",
        "router",
        "router/notes.txt",
    ]
    shutil.rmtree(path / "router")
    with paused_in(lambda pause: backups.restore(path, progress=lambda done, total: done == total and pause())):
        assert list(path.rglob("*.fetched"))
    with keyrange.open(tmp_path / "other") as other:
        (plain := Backups(tmp_path / "plain")).save(other)
    plain.restore(path)
    assert (path / ".env.load").exists() and not any(each.is_dir() for each in path.iterdir())


def test_a_folder_named_standby_makes_no_standby(store, folder, backups, tmp_path):
    os.mkdir(f"{folder}/standby")
    keyrange.open(folder).close()
    backups.save(store)
    with pytest.raises(InvalidInputError, match="not empty"):
        backups.follow(folder)


def test_a_disk_that_is_unmounted_under_a_saver_is_not_filled_anew(store, backups, location):
    backups.save(store)
    shutil.rmtree(location)
    with pytest.raises(keyrange.UnavailableError, match="mounted"):
        backups.save(store)
    assert (location.exists(), Backups(f"file://localhost{location}").save(store).id) == (False, 1)


def test_what_was_erased_leaves_the_location_with_the_points_that_had_it(folder, backups, location, monkeypatch):
    secret = random.Random(2).randbytes(24)
    # Without compression, a search of the objects finds all that they hold.
    monkeypatch.setattr("keyrange.backups.packs.LEVEL", -100000)
    with keyrange.open_sharded(folder, 2, sync=False, volume_size=1 << 16) as store:
        for name in "abcd":
            store.tenant(name).table("t").put(b"k", b"v")
        store.tenant("gone").table("t").load((secret + b"%05d" % number, secret * 20) for number in range(600))
        store.tenant("gone").table("t").put(secret, secret)
        backups.save(store)
        store.drop_tenant("gone")
        store.reclaim("gone")
        backups.save(store)
    assert any(secret in path.read_bytes() for path in objects(location))
    backups.prune(keep=0)
    assert not any(secret in path.read_bytes() for path in objects(location))


def test_a_sharded_point_is_of_one_moment(folder, backups, tmp_path):
    with keyrange.open_sharded(folder, 4, sync=False, log_size=1 << 16) as store:
        tables, is_done = [store.tenant(str(number)).table("t") for number in range(12)], threading.Event()

        def write():
            for turn in range(10**9):
                for table in tables:
                    table.put(b"turn", b"%09d" % turn)
                if is_done.is_set():
                    return

        (writer := threading.Thread(target=write)).start()
        try:
            points = [backups.save(store) for _ in range(4)]
        finally:
            is_done.set()
            writer.join()
    for point in points:
        state = restored(backups, tmp_path, point)
        turns = [int(dict(state[str(number), "t"]).get(b"turn", -1)) for number in range(12)]
        assert turns == sorted(turns, reverse=True) and turns[0] - turns[-1] <= 1


def test_a_store_of_format_1_is_saved_without_being_upgraded(folder, backups, tmp_path):
    lay_out(folder, format_1_files())
    with keyrange.open(folder, readonly=True) as old:
        backups.save(old)
        assert restored(backups, tmp_path) == contents(old) != {}
        with keyrange.open(tmp_path / "new") as new:
            for name in old.tenants():
                assert backups.restore_tenant(new, name).usage() == old.tenant(name).usage()
    with keyrange.open(folder, run_jobs=False, auto_compact=False) as upgraded:
        assert backups.save(upgraded).bytes_sent < 2000


def test_another_store_is_refused_unless_it_takes_over(store, table, backups, folder, tmp_path):
    table.put_many(noise(300))
    store.flush()
    backups.save(store)
    backups.restore(tmp_path / "restored")
    store.backup(tmp_path / "copied")
    shutil.copytree(folder, tmp_path / "by hand")
    table.put(b"later", b"")
    backups.save(store)
    for name in "unrelated", "restored", "copied", "by hand":
        with keyrange.open(tmp_path / name) as other:
            other.tenant("acme").table("events").put(b"diverged" * 100, b"")
            with pytest.raises(InvalidInputError, match="take_over"):
                backups.save(other)
    with keyrange.open(tmp_path / "by hand") as other, pytest.raises(InvalidInputError, match="another folder"):
        other.flush()
        backups.save(other)
    with keyrange.open_sharded(tmp_path / "sharded", 2) as other, pytest.raises(InvalidInputError, match="plain"):
        backups.save(other, take_over=True)
    with keyrange.open(tmp_path / "restored") as successor:
        assert backups.save(successor, take_over=True).bytes_sent < 3000
        assert restored(backups, tmp_path, backups.save(successor)) == contents(successor)
    with pytest.raises(InvalidInputError, match="another store"):
        backups.save(store)
    assert restored(backups, tmp_path, 2) == contents(store)


def test_wrong_places_are_refused_and_left_alone(store, backups, folder, tmp_path):
    assert backups.points() == [] and backups.prune() == (0, 0)
    for call in backups.verify, lambda: backups.restore(tmp_path / "new"), lambda: backups.follow(tmp_path / "new"):
        with pytest.raises(NotFoundError, match="no backup"):
            call()
    backups.save(store)
    (tmp_path / "file").write_text("mine")
    for call in (
        lambda: Backups(folder),
        lambda: Backups(tmp_path / "file"),
        lambda: Backups(tmp_path / "new", region="eu"),
        lambda: Backups(Path("s3://bucket/shop")),
        lambda: Backups("s3://bucket", retry_config=3),
        lambda: Backups("ftp://127.0.0.1/x"),
        lambda: Backups("s3://bucket", no_such_option=1),
        lambda: Backups(f"{folder}/inside").save(store),
        *(lambda path=path: backups.restore(path) for path in (folder, tmp_path, tmp_path / "file")),
        *(lambda path=path: backups.follow(path) for path in (folder, tmp_path)),
    ):
        with pytest.raises(InvalidInputError):
            call()
    with pytest.raises(TypeError):
        backups.save(folder)
    assert sorted(os.listdir(tmp_path)) == ["backups", "file", "store"]


def test_progress_reaches_its_total_and_can_stop_a_call(store, table, backups, tmp_path):
    table.load(noise(9000))

    def stop(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        backups.save(store, progress=stop)
    assert backups.points() == []
    for call, *arguments in (
        (backups.save, store),
        (backups.verify,),
        (backups.restore, tmp_path / "new"),
        (backups.restore_tenant, store, "acme"),
    ):
        reports = []
        call(*arguments, progress=lambda *each, reports=reports: reports.append(each))
        assert reports == sorted(reports) and reports[-1][0] == reports[-1][1] > 9_000_000 and len(reports) > 2


def test_a_bucket_works_in_forked_children_and_from_a_pickle(store, table, bucket):
    backups = bucket.backups(os.urandom(8).hex())
    backups.save(store)
    assert in_child(lambda: (backups.save(store).id, in_child(lambda: backups.save(store).id)), seconds=30) == (2, 3)
    assert pickle.loads(pickle.dumps(backups)).save(store).id == 4


def test_a_bucket_says_why_it_refuses(store, bucket):
    with pytest.raises(keyrange.StorageError, match="SignatureDoesNotMatch") as refusal:
        Backups(bucket.url("x"), **bucket.options() | {"secret_access_key": "not-the-secret"}).save(store)
    assert "not-the-secret" not in str(refusal.value)
    with pytest.raises(keyrange.StorageError, match="NoSuchBucket"):
        Backups("s3://missing/x", **bucket.options()).points()


def test_a_missing_library_names_its_extra(monkeypatch):
    monkeypatch.setattr("keyrange.extras.find_spec", lambda _: None)
    with pytest.raises(ImportError, match=r"\[cloud\]"):
        Backups("s3://bucket/shop")
