import os
import random
import struct
from concurrent.futures import ThreadPoolExecutor

import pytest
import xxhash
from hypothesis import given
from hypothesis import strategies as st
from stores import rows, skip_syncs

import keyrange
from keyrange.keyfile import Extent, Keyfile, KeyfileWriter
from keyrange.testing import strategies


@given(
    st.lists(strategies.pairs(), min_size=1, max_size=3),
    st.sampled_from([32, 100, 4096]),
    st.sampled_from([1, 300, 1 << 20]),
    st.lists(st.none() | strategies.keys(), min_size=2, max_size=2),
)
def test_each_range_is_its_own_sorted_dict(tmp_path, tables, block_size, sort_memory, bounds):
    skip_syncs()
    path = tmp_path / os.urandom(8).hex()
    with KeyfileWriter(path, block_size=block_size, sort_memory=sort_memory) as writer:
        extents = {b"%d" % number: writer.add_range(b"%d" % number, pairs) for number, pairs in enumerate(tables)}
    keyfile, (start, stop) = Keyfile(path), bounds
    assert keyfile.extents() == extents
    for extent, pairs in zip(extents.values(), tables, strict=True):
        expected = [
            row for row in sorted(dict(pairs).items()) if (start or b"") <= row[0] and (stop is None or row[0] < stop)
        ]
        assert list(keyfile.scan(extent, start, stop)) == expected
        assert list(keyfile.scan(extent, start, stop, reverse=True)) == expected[::-1]
        for key in [key for other in tables for key, _ in other]:
            assert keyfile.get(extent, key) == dict(pairs).get(key)


KEY_SHAPES = {
    "random": lambda chance: chance.randbytes(chance.randrange(20)),
    "long prefix": lambda chance: b"user:" * 40 + b"%09d" % chance.randrange(10**5),
    "equal heads": lambda chance: chance.choice([b"a", b"b"]) + b"-" * 30 + b"%d" % chance.randrange(10**5),
    "trailing zeros": lambda chance: chance.choice([b"", b"\1"]) + bytes(chance.randrange(400)),
    "longest": lambda chance: b"k" * 4094 + chance.randbytes(1) + b"\xff",
}


@pytest.mark.parametrize("shape", KEY_SHAPES)
@pytest.mark.parametrize("order", ["shuffled", "sorted", "sorted but for the end"])
def test_the_external_sort_keeps_the_last_of_equal_keys(tmp_path, shape, order):
    chance = random.Random(0)
    pairs = [(KEY_SHAPES[shape](chance), b"%0200d" % number) for number in range(20_000)]
    if order != "shuffled":
        pairs = sorted(dict(pairs).items()) + ([(key, b"late") for key, _ in pairs[:9]] if "end" in order else [])
    with KeyfileWriter(tmp_path / "file", sort_memory=1 << 20) as writer:
        extent = writer.add_range(b"", pairs)
    keyfile, expected = Keyfile(tmp_path / "file"), dict(pairs)
    assert list(keyfile.scan(extent)) == sorted(expected.items())
    for key in [key for key, _ in pairs[:300]] + [KEY_SHAPES[shape](chance) for _ in range(300)]:
        assert keyfile.get(extent, key) == expected.get(key)
    assert os.listdir(tmp_path) == ["file"]


def test_an_index_too_large_for_memory_is_spooled(tmp_path):
    pairs = rows(150_000)
    with KeyfileWriter(tmp_path / "file", block_size=32) as writer:
        extent = writer.add_range(b"", pairs)
    assert list(Keyfile(tmp_path / "file").scan(extent)) == pairs


def test_a_range_can_be_copied_anywhere_as_bytes(tmp_path):
    with KeyfileWriter(tmp_path / "file") as writer:
        first, second = (writer.add_range(name, rows(300, name)) for name in (b"one", b"two"))
    data = bytearray((tmp_path / "file").read_bytes())
    data[first.offset : first.offset + first.length] = data[second.offset : second.offset + second.length]
    (tmp_path / "copy").write_bytes(data)
    assert list(Keyfile(tmp_path / "copy").scan(first)) == rows(300, b"two")


def test_an_oversized_value_is_aligned(tmp_path):
    large = b"<" + bytes(5000)
    with KeyfileWriter(tmp_path / "file") as writer:
        writer.add_range(b"", [(b"a", b"small"), (b"large", large), (b"z", b"")])
    assert (tmp_path / "file").read_bytes().index(large) % 64 == 0


def test_a_failed_writer_leaves_no_file(tmp_path):
    with pytest.raises(TypeError), KeyfileWriter(tmp_path / "file") as writer:
        writer.add_range(b"", [("text", b"")])
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize("extent", [(64, 1 << 40), (1 << 63, 1 << 63), (65, 128), (0, 128), (64, 0)])
def test_a_wrong_extent_is_refused(tmp_path, extent):
    with KeyfileWriter(tmp_path / "file") as writer:
        writer.add_range(b"", rows(100))
    with pytest.raises(keyrange.CorruptionError):
        Keyfile(tmp_path / "file").get(Extent("file", *extent), b"")


def test_the_kernels_checksum_is_xxh3(tmp_path):
    with KeyfileWriter(tmp_path / "file") as writer:
        _, offset, length = writer.add_range(b"", [])
    empty_range = (tmp_path / "file").read_bytes()[offset : offset + length]
    assert empty_range[-8:] == struct.pack("<Q", xxhash.xxh3_64_intdigest(empty_range[:-8]))


def failing_after(pairs, error):
    yield from pairs
    raise error


@pytest.mark.parametrize("order", [sorted, reversed])
@pytest.mark.parametrize("last", [False, True])
def test_a_range_that_fails_leaves_no_trace(tmp_path, order, last):
    many = list(order(rows(30_000, bytes(100))))
    failures = [
        (b"bad", [*many, (bytes(5000), b"")], keyrange.InvalidInputError),
        (b"bad", failing_after(many, KeyboardInterrupt), KeyboardInterrupt),
        (b"bad", [*many[:10], (b"k", None)], TypeError),
        ("text", many, TypeError),
        (bytes(5000), many, keyrange.InvalidInputError),
    ]
    for name, faults in ("clean", []), ("troubled", failures):
        with KeyfileWriter(tmp_path / name, sort_memory=1 << 20) as writer:
            writer.add_range(b"first", rows(3))
            for second in [True, False] if last else [False, True]:
                if second:
                    writer.add_range(b"second", rows(4))
                for range_name, pairs, error in [] if second else faults:
                    with pytest.raises(error):
                        writer.add_range(range_name, pairs)
    assert (tmp_path / "troubled").read_bytes() == (tmp_path / "clean").read_bytes()


def test_threads_share_a_writer(tmp_path):
    pairs = rows(50_000)[::-1]
    with KeyfileWriter(tmp_path / "file") as writer, ThreadPoolExecutor(4) as pool:
        extents = list(pool.map(lambda number: writer.add_range(b"%d" % number, (pair for pair in pairs)), range(4)))
    file = Keyfile(tmp_path / "file")
    assert all(list(file.scan(extent)) == pairs[::-1] for extent in extents)


def test_a_writer_refuses_a_range_inside_another_and_after_its_end(tmp_path):
    with KeyfileWriter(tmp_path / "file") as writer, pytest.raises(keyrange.UnavailableError, match="interrupted"):
        writer.add_range(b"outer", (writer.add_range(b"inner", [pair]) and pair for pair in rows(2)))
    with pytest.raises(keyrange.ClosedError):
        writer.add_range(b"late", rows(1))
    assert Keyfile(tmp_path / "file").extents() == {}
