"""The three layouts of a range, and what damage to a paged index does."""

import mmap
import random
from contextlib import suppress
from pathlib import Path

import pytest
from rangebytes import FORMAT_1, PAGE, PAGED_INDEX, WHOLE_INDEX, as_format_1, block_bounds, places, reseal
from stores import flip, overwrite, rows

import keyrange
from keyrange.keyfile import KeyfileWriter
from keyrange.keyfile.cursor import cursor_over
from keyrange.keyfile.fs import Folder, map_whole
from keyrange.keyfile.reader import Range
from keyrange.layers.layer import ExtentLayer


def range_bytes(folder, pairs):
    with KeyfileWriter(folder / "written", block_size=32) as writer:
        _, offset, length = writer.add_range(b"", pairs)
    data = (folder / "written").read_bytes()[offset : offset + length]
    (folder / "written").unlink()
    return data


def opener(path, data, offset=0):
    """Puts `data` in a file. The result opens it as a range that has checked nothing yet."""
    path.write_bytes(bytes(offset) + data)
    mapping = map_whole(Folder(str(path.parent)).open(path.name))
    return lambda: Range(mapping, offset, len(data), "range")


@pytest.fixture
def segment(folder):
    """The rows and the bytes of a paged range that has a filter, a shared prefix and a mask."""
    pairs = rows(1100)
    with keyrange.open(folder, block_size=32, auto_compact=False) as store:
        table = store.tenant("a").table("t")
        table.load(rows(5))
        table.delete_range(b"a", b"b")
        table.put_many(pairs)
        store.flush()
        file, offset, length = table.extents()[0]
    data = Path(folder, file).read_bytes()[offset : offset + length]
    assert places(data).layout == PAGED_INDEX and places(data).filter < places(data).samples
    return pairs, data


def test_only_a_large_index_is_paged_and_its_pages_are_the_files(tmp_path):
    with KeyfileWriter(tmp_path / "file", block_size=32) as writer:
        extents = [writer.add_range(b"%d" % count, rows(count)) for count in (100, 1000, 1001)]
    data = (tmp_path / "file").read_bytes()
    found = [places(data[offset : offset + length]) for _, offset, length in extents]
    assert [each.layout for each in found] == [WHOLE_INDEX, PAGED_INDEX, PAGED_INDEX]
    for extent, each in zip(extents[1:], found[1:], strict=True):
        assert (extent.offset + each.heads) % PAGE == (extent.offset + each.offsets) % PAGE == 0


KEYS = {
    "distinct heads": lambda number: b"%07d" % number,
    "equal heads across pages": lambda number: b"%d-----------%07d" % (number // 700, number),
}


@pytest.mark.parametrize("shape", KEYS)
@pytest.mark.parametrize("count", [1024, 1025, 1535])
def test_a_first_lookup_in_a_paged_index_finds_every_key(tmp_path, shape, count):
    keys = [KEYS[shape](number) for number in range(count)]
    fresh = opener(tmp_path / "range", range_bytes(tmp_path, [(key, key * 2) for key in keys]))
    used = fresh()
    for rank, key in enumerate(keys):
        assert fresh().get(key) == used.get(key) == key * 2
        assert fresh().get(key + b"\0") is None
        assert fresh().measure(b"", key)[0] == rank
    assert fresh().get(b"") is None and fresh().get(b"\xff") is None


@pytest.mark.parametrize("layout", [FORMAT_1, PAGED_INDEX])
@pytest.mark.parametrize("offset", [0, 64, mmap.PAGESIZE - 64])
def test_a_range_of_any_layout_is_read_at_any_multiple_of_64(tmp_path, segment, layout, offset):
    pairs, data = segment
    copied = opener(tmp_path / "range", as_format_1(data) if layout == FORMAT_1 else data, offset)()
    assert all(copied.get(key) == value for key, value in pairs)
    assert list(cursor_over(copied, True).rows(None)) == pairs[::-1]
    copied.verify()


@pytest.mark.parametrize("count", [0, 1, 50, 1100])
def test_the_offset_of_a_key_is_that_of_its_block_and_needs_no_block(tmp_path, count):
    data = range_bytes(tmp_path, rows(count))
    size = places(data).blocks_size
    blank = opener(tmp_path / "range", bytes(size) + data[size:])()
    assert [blank.block_offset(key) for key, _ in rows(count)] == [start for start, _ in block_bounds(data)]
    assert (blank.block_offset(b""), blank.block_offset(None)) == (0, size)


def test_every_byte_after_the_blocks_is_checked_afresh_by_verify(tmp_path, segment):
    _, data = segment
    used = opener(tmp_path / "range", data)()
    used.verify()
    with open(tmp_path / "range", "r+b") as file, mmap.mmap(file.fileno(), 0) as stored:
        for offset in [*range(200), *range(places(data).blocks_size - 200, len(data))]:
            stored[offset] ^= 1 << offset % 8
            with pytest.raises(keyrange.CorruptionError):
                used.verify()
            stored[offset] = data[offset]
    used.verify()


def test_a_flip_in_a_paged_index_gives_the_right_answer_or_an_error(tmp_path, segment):
    pairs, data = segment
    fresh, at = opener(tmp_path / "range", data), places(data)
    below = ExtentLayer(opener(tmp_path / "older", range_bytes(tmp_path, rows(1100, b"stale")))(), None)
    starts = [start for start, _ in block_bounds(data)]
    arrays = [(at.heads, 8), (at.offsets, 8), (at.fences, 24)]
    flips = [
        (start + size * row + byte, row) for start, size in arrays for row in range(len(pairs)) for byte in range(size)
    ]
    flips += [(offset, row) for offset in range(at.samples, len(data)) for row in (0, 511, 512, 1023, 1024)]
    flips += [(offset, (offset - at.fence_keys) // 4 % len(pairs)) for offset in range(at.fence_keys, at.filter)]
    with open(tmp_path / "range", "r+b") as file, mmap.mmap(file.fileno(), 0) as stored:
        for offset, row in flips:
            stored[offset] ^= 1 << offset % 7
            key, value = pairs[row]
            with suppress(keyrange.CorruptionError):
                assert ExtentLayer(fresh(), below).get(key) == value
            with suppress(keyrange.CorruptionError):
                assert fresh().block_offset(key) == starts[row]
            with suppress(keyrange.CorruptionError):
                assert fresh().measure(key, None)[0] == len(pairs) - row
            stored[offset] = data[offset]


def test_a_damaged_filter_never_brings_an_older_row_back(tmp_path, folder):
    with keyrange.open(folder, auto_compact=False) as store:
        table = store.tenant("a").table("t")
        table.load(rows(30_000, b"stale"))
        table.put_many(rows(30_000))
        store.flush()
        file, offset, length = table.extents()[0]
    at = places(Path(folder, file).read_bytes()[offset : offset + length])
    overwrite(Path(folder, file), offset + at.filter + 2 * PAGE, bytes(PAGE))
    with keyrange.open(folder, readonly=True) as store:
        table = store.tenant("a").table("t")
        assert all(table.get(key) == value for key, value in rows(30_000))
        assert store.verify().problems


def test_a_damaged_page_of_heads_spares_the_keys_of_the_others(tmp_path):
    pairs = rows(2048)
    data = range_bytes(tmp_path, pairs)
    fresh = opener(tmp_path / "range", data)
    flip(tmp_path / "range", places(data).heads + 3 * PAGE + 100)
    damaged = fresh()
    assert all(damaged.get(key) == value for key, value in random.Random(0).sample(pairs[:1024], 500))
    with pytest.raises(keyrange.CorruptionError, match="index"):
        damaged.get(pairs[-1][0])


def test_a_sound_block_in_the_place_of_another_is_refused(tmp_path):
    data = range_bytes(tmp_path, rows(5))
    (first, _), (second, end), *_ = block_bounds(data)
    with pytest.raises(keyrange.CorruptionError, match="block fails"):
        opener(tmp_path / "range", data[second:end] + data[first:second] + data[end:])().get(b"key000000")


@pytest.mark.parametrize(("part", "message"), [("samples", "samples do not match"), ("layout", "unknown layout")])
def test_a_forged_part_with_valid_checksums_is_named(tmp_path, segment, part, message):
    data = bytearray(segment[1])
    data[places(data).samples + 8 if part == "samples" else -10] ^= 4
    with pytest.raises(keyrange.CorruptionError, match=message):
        opener(tmp_path / "range", reseal(data))().verify()
