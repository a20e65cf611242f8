"""Mutated ranges and logs whose checksums have been made valid again, so that the parsers are reached.

Any answer is allowed, and CorruptionError; a crash or a hang is not. `make fuzz` runs this under
AddressSanitizer, with the mapped bytes around the input poisoned so that reading past it is reported.
"""

import ctypes
import random
import struct
from contextlib import contextmanager, suppress
from itertools import islice

import pytest
from mutating import mutate
from rangebytes import FORMAT_1, PAGED_INDEX, WHOLE_INDEX, as_format_1, places, reseal
from scale import rounds
from stores import only, rows, skip_syncs
from xxhash import xxh3_64_intdigest

import keyrange
from keyrange.encoding.compression import FIRST_DICTIONARY, Dictionaries, train
from keyrange.encoding.tuples import pack_tuple, unpack_tuple
from keyrange.keyfile import salvage
from keyrange.keyfile.cursor import cursor_over
from keyrange.keyfile.fs import Folder, map_whole
from keyrange.keyfile.merge import merge
from keyrange.keyfile.reader import Range
from keyrange.keyfile.writing.output import Output
from keyrange.keyfile.writing.rewrite import Merge, write_ranges
from keyrange.keyfile.writing.writer import RangeWriter
from keyrange.layers.layer import ExtentLayer
from keyrange.layers.loggedtable import LoggedTable
from keyrange.layers.logindex import LogIndex
from keyrange.log.logreader import EVERYTHING, LogReader
from keyrange.log.readset import ReadSet

MARGIN = 1 << 17
FRAME_SIZE = 40
ROUNDS = rounds(1500, 60_000)


def mapped(path):
    return map_whole(Folder(str(path.parent)).open(path.name))


@contextmanager
def mapped_alone(path, data, margin_before):
    """Under AddressSanitizer, touching the mapping outside `data` ends the process."""
    path.unlink(missing_ok=True)
    path.write_bytes(bytes(margin_before) + data + bytes(MARGIN))
    mapping, view, process = mapped(path), (ctypes.c_size_t * 10)(), ctypes.CDLL(None)
    if not hasattr(process, "__asan_poison_memory_region"):
        yield mapping
        return
    ctypes.pythonapi.PyObject_GetBuffer(ctypes.py_object(mapping), view, 0)
    address = view[0]
    ctypes.pythonapi.PyBuffer_Release(view)
    margins = [(address, margin_before), (address + margin_before + len(data), MARGIN)]
    for start, size in margins:
        process["__asan_poison_memory_region"](ctypes.c_void_p(start), ctypes.c_size_t(size))
    try:
        yield mapping
    finally:
        process["__asan_unpoison_memory_region"](ctypes.c_void_p(address), ctypes.c_size_t(mapping.size))


def reseal_log(data, salt):
    offset, previous = 64, 0
    while offset + FRAME_SIZE <= len(data):
        end = offset + (FRAME_SIZE + struct.unpack_from("<I", data, offset + 24)[0] + 7) // 8 * 8
        struct.pack_into("<Q", data, offset + 8, xxh3_64_intdigest(data[offset + FRAME_SIZE : end]))
        struct.pack_into("<Q", data, offset + 32, previous)
        previous = xxh3_64_intdigest(data[offset + 8 : offset + FRAME_SIZE], (salt + offset) % 2**64)
        struct.pack_into("<Q", data, offset, previous)
        offset = end
    return data


def write_some_of_everything(table):
    table.put_many([*rows(20, start=5), (b"key000010" + b"x" * 30, bytes(200)), (b"key", b"")])
    table.delete(b"key000007")
    table.delete_range(b"key000012", b"key000015")
    table.delete_range(b"key000030")


def attempt_all(uses):
    """How many were refused."""
    refused = 0
    for use in uses:
        try:
            use()
        except keyrange.CorruptionError:
            refused += 1
    return refused


def uses_of_range(fuzzed, sound, key, folder):
    def merged(reverse, *ranges):
        return list(islice(merge([cursor_over(each, reverse) for each in ranges], reverse).rows(key), 500))

    def rewrite():
        fuzzed_rows = list(islice(cursor_over(fuzzed).rows(None), 500))
        write_ranges(
            RangeWriter(Output(spool := Folder(folder)), spool, 128),
            [Merge([cursor_over(fuzzed), cursor_over(sound)], False)],
        )
        return fuzzed_rows

    return [
        lambda: fuzzed.get(key),
        lambda: fuzzed.block_offset(key),
        lambda: ExtentLayer(fuzzed, ExtentLayer(sound, None)).get(key),
        lambda: fuzzed.measure(key, key + b"9"),
        lambda: [merged(reverse, *pair) for reverse in (False, True) for pair in ((fuzzed, sound), (sound, fuzzed))],
        lambda: ExtentLayer(fuzzed, ExtentLayer(sound, None)).totals(),
        lambda: [salvage.block_rows(fuzzed, index) for index, _ in enumerate(salvage.blocks(fuzzed))],
        rewrite,
        fuzzed.verify,
    ]


@pytest.mark.parametrize("layout", [FORMAT_1, WHOLE_INDEX, PAGED_INDEX])
def test_the_keyfile_reader(folder, tmp_path, layout):
    count = 700 if layout == PAGED_INDEX else 40
    with keyrange.open(folder, block_size=32 if layout == PAGED_INDEX else 128, auto_compact=False) as store:
        table = store.tenant("a").table("t")
        table.load(rows(40))
        write_some_of_everything(table)
        table.put_many(rows(count - 40, start=40))
        store.flush()
        file, offset, length = table.extents()[0]
    original = only(folder, file).read_bytes()[offset : offset + length]
    if layout == FORMAT_1:
        original = as_format_1(original)
    parts = places(original)
    assert parts.layout == layout and reseal(bytearray(original)) == original
    sound = Range(mapped(only(folder, file)), offset, length, "sound")
    chance, opened, refused = random.Random(layout), 0, 0
    for _ in range(ROUNDS):
        # Among the bytes of a large range, chance alone would seldom hit the samples or the footer.
        first = chance.choice([0, 0, parts.heads, parts.samples]) if layout == PAGED_INDEX else 0
        data = reseal(mutate(original, chance, first))
        with mapped_alone(tmp_path / "range", data, MARGIN) as mapping, suppress(keyrange.CorruptionError):
            fuzzed = Range(mapping, MARGIN, len(data), "fuzzed")
            opened += 1
            refused += attempt_all(uses_of_range(fuzzed, sound, b"key%06d" % chance.randrange(count), folder)) > 0
    assert opened > ROUNDS // 2 and opened // 10 < refused < opened


def uses_of_log(log, end, tables):
    def replay():
        index = LogIndex(log)
        index.apply_all(end)
        index.directory_changes(None, end)
        for tag, table, _ in index.tables():
            layer = LoggedTable(index, tag, table, None).at(EVERYTHING)
            list(layer.rows().rows(None))
            layer.totals()

    def salvage_all():
        index = LogIndex()
        for start, _, batch in log.salvage(end):
            log.frame_at(log.next_header(start, end), end)
            if batch is not None:
                index.add(batch)

    reads = ReadSet([tables[0][0]], 64, {table: [(b"unread", b"unread\0")] for _, table, _ in tables})
    return [lambda: log.leftovers(log.sound_part(end)[0], end), replay, salvage_all, lambda: reads.conflicts(log, end)]


@pytest.mark.parametrize("seed", range(2))
def test_the_log_reader(folder, tmp_path, seed):
    skip_syncs()
    with keyrange.open(folder) as store:
        write_some_of_everything(store.tenant("a").table("t"))
        store.tenant("a").table("u").pop(b"missing", None)
        store.tenant("a").drop_table("u")
        end = 64 + store.stats().log_bytes
        active = store._engine.follower.now()[0].active
        salt, tables = active.log.salt, active.tables()
    original = only(folder, "*.log").read_bytes()[:end]
    assert reseal_log(bytearray(original), salt) == original
    chance, refused = random.Random(seed), 0
    for _ in range(ROUNDS):
        with mapped_alone(tmp_path / "log", reseal_log(mutate(original, chance, 64), salt), 0) as mapping:
            refused += attempt_all(uses_of_log(LogReader(mapping, "fuzzed", 1, salt, 0), end, tables)) > 0
    assert ROUNDS // 10 < refused < ROUNDS


@pytest.mark.parametrize("repeats", [1, 60, 200], ids=["short", "nearly the longest block", "frame"])
def test_a_damaged_compressed_value_spoils_no_other(repeats):
    """A short value is expanded in the memory just after its dictionary."""
    chance, refused = random.Random(0), 0
    values = [b'{"customer": "number%06d@example.com", "active": true, "n": %04d}' % (n * 7, n) for n in range(900)]
    dictionaries = Dictionaries({FIRST_DICTIONARY: train(values, 2048)}, FIRST_DICTIONARY, "fuzzed")
    for _ in range(ROUNDS):
        value = b"".join(chance.sample(values, repeats))
        stored = dictionaries.compressed(value)
        try:
            dictionaries.expanded(bytes(mutate(stored, chance)))
        except keyrange.CorruptionError:
            refused += 1
        assert len(stored) < len(value) and dictionaries.expanded(stored) == value
    assert 0 < refused < ROUNDS


def test_the_tuple_decoder():
    chance, refused = random.Random(0), 0
    original = pack_tuple((None, b"a\0b", "text", -5, 1 << 70, 2.5, True, 300))
    for _ in range(ROUNDS):
        try:
            unpack_tuple(bytes(mutate(original, chance))[: chance.randrange(60)])
        except (keyrange.CorruptionError, UnicodeDecodeError, OverflowError):
            refused += 1
    assert 0 < refused < ROUNDS
