"""Stores that take up most of a real file system, or all of it. These need root."""

import random
import shutil
from itertools import count

import pytest
from children import eventually, in_child
from mounts import fill, small_disk
from scale import rounds
from stores import rows

import keyrange

KINDS = ["tmpfs", "ext4"]
VALUE = random.Random(0).randbytes(1000)


def free(disk):
    return shutil.disk_usage(disk).free


@pytest.mark.parametrize("overwritten", ["all of it", "a small tenant"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_store_that_fills_70_percent_takes_overwrites_without_an_error(tmp_path, kind, overwritten):
    def live(disk):
        chance, size = random.Random(0), int(0.7 * free(disk)) // 1020
        with keyrange.open(disk / "store", sync=False) as store:
            table = store.tenant("large").table("t")
            table.load(rows(size, VALUE))
            if overwritten == "a small tenant":
                table, size = store.tenant("small").table("t"), 200
            newest = {}
            for turn in range(rounds(1200, 30_000)):
                batch = {b"key%06d" % chance.randrange(size): VALUE + b"%d" % turn for _ in range(20)}
                table.put_many(batch)
                newest |= batch
            assert table.get_many(newest) == list(newest.values())
            with pytest.raises(keyrange.StorageError, match=r"compact\(\) needs.*reclaim\(\)"):
                store.compact()
            store.reclaim()
            assert store.verify().problems == []

    with small_disk(tmp_path, kind, 32) as disk:
        in_child(live, disk)


@pytest.mark.parametrize("filled_by", ["load", "puts"])
def test_hundreds_of_small_tenants_that_fill_70_percent_take_overwrites_without_an_error(tmp_path, filled_by):
    def live(disk):
        chance, size = random.Random(0), int(0.7 * free(disk)) // 1020 // 300
        with keyrange.open(disk / "store", sync=False) as store:
            tables = [store.tenant(f"tenant{number:03}").table("t") for number in range(300)]
            if filled_by == "load":
                store.load((table, rows(size, VALUE)) for table in tables)
            else:
                for start in range(0, size, 10):
                    for table in tables:
                        table.put_many(rows(min(10, size - start), VALUE, start))
            for _ in range(rounds(1500, 30_000)):
                chance.choice(tables).put_many(chance.sample(rows(size, VALUE), 10))
            assert store.reclaim().problems == []
            assert {len(table) for table in tables} == {size}

    with small_disk(tmp_path, "tmpfs", 32) as disk:
        in_child(live, disk)


@pytest.mark.parametrize("how", ["drop_tenant", "delete_range", "delete", "delete records"])
@pytest.mark.parametrize("filled_by", ["puts", "another program"])
@pytest.mark.parametrize("kind", KINDS)
def test_on_a_full_disk_deleting_works_and_gives_the_room_back(tmp_path, kind, filled_by, how):
    def live(disk):
        with keyrange.open(disk / "store", sync=False) as store:
            tenant, other = store.tenant("a"), store.tenant("b").table("t")
            if how == "delete records":
                target = tenant.create_collection(
                    "c", [keyrange.Column("v", "bytes"), keyrange.Column("n", "int", index=True)]
                )
                keys = [f"{number:05}" for number in range(8000)]
                target.load((key, {"v": VALUE, "n": 1}) for key in keys)
            else:
                target, keys = tenant.table("t"), [key for key, _ in rows(8000)]
                target.load((key, VALUE) for key in keys)
            if filled_by == "another program":
                fill(disk)
            with pytest.raises(keyrange.StorageError, match="No space"):
                for turn in count():
                    other.put_many(rows(20, VALUE, start=20 * turn))
            assert "low disk" in str(store.health().problems) and "low_disk" in store.health().counts
            if how == "drop_tenant":
                store.drop_tenant("a")
            elif how == "delete_range":
                target.delete_range(keys[5])
            else:
                for key in keys[5:]:
                    target.delete(key)
            eventually(lambda: free(disk) > 6 << 20)
            other.put_many(rows(2000, VALUE))
            assert store.verify().problems == []

    with small_disk(tmp_path, kind, 32) as disk:
        in_child(live, disk)


def test_a_batch_that_could_be_logged_but_never_flushed_is_refused(tmp_path):
    with small_disk(tmp_path, "tmpfs", 32) as disk, keyrange.open(disk / "store", sync=False) as store:
        table = store.tenant("a").table("t")
        with pytest.raises(keyrange.StorageError, match="No space"):
            table.put(b"k", bytes(20 << 20))
        table.put(b"k", bytes(10 << 20))
        store.flush()


def test_without_room_to_cut_a_large_file_segments_go_on_merging_and_health_says_so(tmp_path):
    def live(disk):
        with keyrange.open(tmp_path / "store") as store:
            store.tenant("large").table("t").load(rows(18_000, VALUE))
            store.compact()
            store.backup(disk / "store")
        with keyrange.open(disk / "store", sync=False) as store:
            store.tenant("large").table("t").delete_range(b"key016000")
            for _ in range(2000):
                store.tenant("small").table("t").put_many(rows(20, VALUE))
            assert "rewriting a large file" in str(store.health().problems)
            assert store.stats().segments < 30

    with small_disk(tmp_path, "tmpfs", 32) as disk:
        in_child(live, disk)
