"""What is read from the disk when a keyfile is not in the page cache, in bytes and in waits."""

import ctypes
import mmap
import os
import resource
from collections import deque
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import pytest

from keyrange.keyfile import KeyfileWriter
from keyrange.keyfile.cursor import cursor_over
from keyrange.keyfile.file import map_keyfile

KIB, MIB = 1 << 10, 1 << 20
# For each range: its rows and the size of a value.
SHAPES = {b"large": (40_000, 1000), b"small": (1000, 100), b"medium": (6000, 1000), b"blobs": (8, MIB)}

pytestmark = pytest.mark.skipif(
    not Path("/proc/thread-self/io").exists() or mmap.PAGESIZE != 4 * KIB,
    reason="needs Linux's count of the bytes that a thread has read, and pages of 4 KiB",
)


def key(number):
    return b"%08d" % number


@contextmanager
def disk_use():
    """Counts the bytes read from the disk, and the page faults that had to start a read of their own."""

    def counts():
        fields = dict(line.split(": ") for line in Path("/proc/thread-self/io").read_text().splitlines())
        return int(fields["read_bytes"]), resource.getrusage(resource.RUSAGE_THREAD).ru_majflt

    used, before = SimpleNamespace(), counts()
    yield used
    used.bytes, used.faults = (now - then for now, then in zip(counts(), before, strict=True))


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    path = tmp_path_factory.mktemp("cold") / "file"
    with KeyfileWriter(path) as writer:
        extents = {
            name: writer.add_range(name, ((key(number), bytes(size)) for number in range(count)))
            for name, (count, size) in SHAPES.items()
        }
    return path, extents


@pytest.fixture
def cold(written):
    """The file, mapped and evicted. Its `evict` does that again."""
    path, extents = written
    file = map_keyfile(path)

    def evict():
        # The kernel keeps pages that are mapped, so the mapping lets go of them first.
        view = (ctypes.c_size_t * 10)()
        ctypes.pythonapi.PyObject_GetBuffer(ctypes.py_object(file.mapping), view, 0)
        ctypes.CDLL(None).madvise(ctypes.c_void_p(view[0]), ctypes.c_size_t(file.size), mmap.MADV_DONTNEED)
        ctypes.pythonapi.PyBuffer_Release(view)
        with open(path, "rb") as opened:
            os.fsync(opened.fileno())
            os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    evict()
    with disk_use() as used:
        memoryview(file.mapping)[file.size // 2]
    if not used.bytes:
        pytest.skip("this file system keeps its files in memory, or does not count its reads")
    evict()
    return SimpleNamespace(
        open=lambda name: file.open_range(extents[name]), extents=extents, evict=evict, mapping=file.mapping
    )


def scan(source, reverse=False):
    deque(cursor_over(source, reverse).rows(None), 0)


def test_opening_a_large_range_reads_a_few_pages(cold):
    with disk_use() as used:
        cold.open(b"large")
    assert used.bytes <= 16 * KIB


def test_gets_read_at_most_four_pages_each(cold):
    large = cold.open(b"large")
    large.get(key(1))
    with disk_use() as used:
        for number in range(2001, 40_000, 4000):
            assert large.get(key(number))
    assert used.bytes <= 10 * 16 * KIB


def test_after_enough_gets_the_search_needs_no_more_of_the_disk(cold):
    large = cold.open(b"large")
    for _ in range(100):
        large.get(key(1))
    with disk_use() as used:
        for number in range(1, 40_000, 400):
            large.block_offset(key(number))
    assert used.bytes == 0


@pytest.mark.parametrize("read_before", [False, True])
def test_a_block_on_two_pages_is_one_read(cold, read_before):
    large = cold.open(b"large")
    if read_before:
        scan(large)
        cold.evict()
    for number in range(0, 8000, 12):
        large.get(key(number))
    with disk_use() as used:
        for number in range(10_000, 40_000, 100):
            large.get(key(number))
    assert used.faults < 100


@pytest.mark.parametrize("read_before", [False, True])
def test_a_large_value_is_not_read_page_by_page(cold, read_before):
    blobs = cold.open(b"blobs")
    if read_before:
        scan(blobs)
        cold.evict()
    with disk_use() as used:
        assert blobs.get(key(3)) == bytes(MIB)
    assert used.faults < 10 and used.bytes < MIB + 32 * KIB


@pytest.mark.parametrize("read_before", [False, True])
@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("name", [b"large", b"blobs"])
def test_a_scan_reads_ahead(cold, name, reverse, read_before):
    source = cold.open(name)
    if read_before:
        scan(source)
        cold.evict()
    with disk_use() as used:
        scan(source, reverse)
    assert used.faults < source.length // mmap.PAGESIZE // 20


def test_verify_reads_ahead(cold):
    with disk_use() as used:
        cold.open(b"large").verify()
    assert used.faults < cold.extents[b"large"].length // mmap.PAGESIZE // 20


@pytest.mark.parametrize("reverse", [False, True])
def test_a_scan_of_a_small_range_leaves_its_neighbours_unread(cold, reverse):
    with disk_use() as used:
        scan(cold.open(b"small"), reverse)
    assert used.bytes <= cold.extents[b"small"].length + 8 * KIB


def test_a_short_scan_reads_little_more_than_its_rows(cold):
    large = cold.open(b"large")
    with disk_use() as used:
        deque(islice(cursor_over(large).rows(key(20_001)), 40), 0)
    assert used.bytes <= 160 * KIB


def test_gets_stay_small_where_a_long_scan_has_been(cold):
    medium = cold.open(b"medium")
    scan(medium)
    cold.evict()
    with disk_use() as used:
        medium.get(key(3001))
    assert used.bytes <= 32 * KIB


def test_a_mapping_reads_ahead_all_that_is_asked_and_stops_at_its_end(cold):
    start = cold.mapping.size - 20 * MIB
    with disk_use() as used:
        cold.mapping.read_ahead(start, 1 << 40)
        cold.mapping.read_ahead(1 << 40, 1)
        bytes(memoryview(cold.mapping)[start:])
    assert used.faults < 10 and used.bytes <= 20 * MIB + 64 * KIB
