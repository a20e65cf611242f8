"""Real file systems and namespaces. These need root, and skip where the system refuses them."""

import os
import platform
import re
import subprocess
import sys
from contextlib import ExitStack, suppress

import pytest
from children import in_child
from mounts import fill, mounted, run_or_skip, small_disk
from scale import rounds
from stores import contents, rows

import keyrange
from keyrange.keyfile import Keyfile, KeyfileWriter


@pytest.mark.parametrize("kind", ["tmpfs", "ext4", "btrfs"])
def test_a_really_full_disk_gives_errors_and_no_signal(tmp_path, kind):
    def live_through(disk):
        with keyrange.open(disk / "store") as store:
            table = store.tenant("a").table("t")
            table.load(rows(10))
            table.put(b"logged", b"")
            store.backup(disk / "backup")
            expected = contents(store)
            fill(disk)
            for call in lambda: table.put(b"big", bytes(1 << 20)), lambda: table.load(rows(9000, bytes(100))):
                with pytest.raises(keyrange.StorageError, match="No space"):
                    call()
                assert contents(store) == expected
            for call in lambda: table.delete(b"absent"), store.flush, store.compact:
                with suppress(keyrange.StorageError):
                    call()
            for path in "store", "backup":
                with keyrange.open(disk / path, readonly=True) as reader:
                    assert contents(reader) == expected
            # Btrfs can be too full to note any change at all, and then says so.
            with suppress(keyrange.StorageError if kind == "btrfs" else ()), keyrange.open(disk / "backup") as copy:
                assert contents(copy) == expected
            for filler in disk.glob("filler*"):
                filler.unlink()
            subprocess.run(["sync", "--file-system", disk])
            with keyrange.open(disk / "store") as again:
                again.tenant("a").table("t").put(b"big", bytes(1 << 20))
                assert again.verify().problems == []

    with small_disk(tmp_path, kind) as disk:
        in_child(live_through, disk)


def skip_unless_pages_can_be_asked():
    if tuple(map(int, re.findall(r"\d+", platform.release())[:2])) < (5, 14):
        pytest.skip("before Linux 5.14, a page cannot be asked whether it has room")


@pytest.mark.parametrize("write", ["put_many", "load"])
@pytest.mark.parametrize("readonly", [False, True])
def test_a_sparse_copy_on_a_full_tmpfs_gives_an_error_and_no_signal(tmp_path, write, readonly):
    def read(path):
        with keyrange.open(path, readonly=readonly) as copy:
            return copy.tenant("a").table("t")[b"k"]

    def live_through(disk):
        subprocess.run(["cp", "-r", "--sparse=always", tmp_path / "store", disk], check=True)
        fill(disk)
        with pytest.raises(keyrange.StorageError, match="No space"):
            read(disk / "store")
        (disk / "filler0").unlink()
        assert read(disk / "store") == bytes(30_000)

    skip_unless_pages_can_be_asked()
    with keyrange.open(tmp_path / "store") as store:
        getattr(store.tenant("a").table("t"), write)([(b"k", bytes(30_000))])
    with small_disk(tmp_path, "tmpfs") as disk:
        in_child(live_through, disk)


def test_a_copy_that_shares_the_control_pages_block_gives_no_signal_on_a_full_disk(tmp_path):
    def live_through(disk):
        with keyrange.open(disk / "store", sync=False) as store:
            table = store.tenant("a").table("t")
            table.put(b"k", b"v")
            (disk / "ballast").write_bytes(bytes(8 << 20))
            for name in "store", "ballast":
                subprocess.run(["cp", "-r", "--reflink=always", disk / name, disk / f"{name} copy"], check=True)
            fill(disk)
            # XFS keeps its last blocks from new files, but not from shared ones that are overwritten.
            with suppress(OSError), open(disk / "ballast", "r+b", buffering=0) as ballast:
                while True:
                    ballast.write(bytes(4096))
            for call in lambda: table.put(b"k", b"new"), store.flush, store.compact:
                with pytest.raises(keyrange.StorageError, match="No space"):
                    call()
            assert table[b"k"] == b"v"

    skip_unless_pages_can_be_asked()
    with small_disk(tmp_path, "xfs") as disk:
        in_child(live_through, disk)


@pytest.mark.parametrize("order", [sorted, list])
def test_a_keyfile_writer_goes_on_after_a_range_that_did_not_fit(tmp_path, order):
    with small_disk(tmp_path, "tmpfs") as disk:
        with KeyfileWriter(disk / "file", sort_memory=1 << 16) as writer:
            with pytest.raises(keyrange.StorageError, match="No space"):
                writer.add_range(b"large", order((os.urandom(8), bytes(1000)) for _ in range(12_000)))
            extent = writer.add_range(b"small", rows(5000))
        assert list(Keyfile(disk / "file").scan(extent)) == rows(5000)


@pytest.mark.parametrize("writer_is_a_child", [False, True])
def test_a_reader_of_a_lower_layer_follows_a_later_writer(tmp_path, writer_is_a_child):
    with keyrange.open(tmp_path / "lower/store") as store:
        store.tenant("a").table("t").load(rows(5))
        store.tenant("a").table("t").put(*rows(1, start=5)[0])
    for name in "upper", "work":
        (tmp_path / name).mkdir()
    layers = ",".join(f"{name}dir={tmp_path / name}" for name in ("lower", "upper", "work"))

    def write(count, flush):
        with keyrange.open(merged / "store") as store:
            store.tenant("a").table("t").put_many(rows(count))
            if flush:
                store.compact()

    with (
        mounted(tmp_path / "merged", "-t", "overlay", "-o", layers, "overlay") as merged,
        keyrange.open(merged / "store", readonly=True) as reader,
    ):
        table = reader.tenant("a").table("t")
        assert list(table.scan()) == rows(6) and not list((tmp_path / "upper").iterdir())
        for count, flush in (7, False), (8, True), (9, False):
            in_child(write, count, flush) if writer_is_a_child else write(count, flush)
            assert list(table.scan()) == rows(count)
        assert reader.verify().problems == []


COUNTER = """
import keyrange, sys

def add(transaction):
    table = transaction.table("t", keys="str", values="msgpack")
    table["total"] = table.get("total", 0) + 1
    table[sys.argv[2]] = table.get(sys.argv[2], 0) + 1

with keyrange.open(sys.argv[1], sync=False, log_size=1 << 14) as store:
    print(flush=True)
    sys.stdin.readline()
    for _ in range(int(sys.argv[3])):
        store.tenant("a").transact(add, attempts=100_000)
        store.tenant("b").table("t").put(sys.argv[2].encode(), bytes(200))
"""


def container(folder, name, count, *namespaces):
    """Each is process 1 of its own, as in Docker."""
    unshare = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc", *namespaces]
    run_or_skip(*unshare, "true")
    command = [*unshare, sys.executable, "-c", COUNTER, folder, name, str(count)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


@pytest.mark.parametrize(("kind", "namespaces"), [("ext4", ["--ipc"]), ("btrfs", [])])
def test_containers_share_a_volume_and_outlive_each_other(tmp_path, kind, namespaces):
    count = rounds(1500, 20_000)
    with small_disk(tmp_path, kind) as disk, ExitStack() as running:
        counts = {"one": count, "two": count, "doomed": 10**9}
        started = {
            name: running.enter_context(container(disk / "store", name, each, *namespaces))
            for name, each in counts.items()
        }
        for each in started.values():
            running.callback(each.kill)
            assert each.stdout.readline(), each.stderr.read()
        for each in started.values():
            each.stdin.close()
        assert started["one"].wait(200) == 0, started["one"].stderr.read()
        started["doomed"].kill()
        assert started["two"].wait(200) == 0, started["two"].stderr.read()
        with keyrange.open(disk / "store") as store:
            counted = dict(store.tenant("a").table("t").scan())
            assert counted["one"] == counted["two"] == count == (counted["total"] - counted.get("doomed", 0)) / 2
            assert store.verify().problems == []


def test_containers_that_would_need_shared_memory_are_refused_with_the_cause(tmp_path):
    with small_disk(tmp_path, "btrfs") as disk, keyrange.open(disk / "store"):
        refused = container(disk / "store", "one", 1, "--ipc")
        assert "another container has the store open" in refused.communicate("\n", timeout=60)[1]
