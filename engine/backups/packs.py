"""A pack is an object of zstd chunks:  u32 chunks | entry ... | u16 mark ... | u64 checksum | chunk ...

An entry has its chunk's size and checksum, and how many of the marks are that chunk's. A mark stands for a tenant that
has something in the chunk. The head's checksum also covers the object's name, so no object can pass for another.
"""

import struct
from array import array
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import accumulate, groupby
from typing import Any, NamedTuple

from xxhash import xxh3_64_intdigest
from zstandard import ZstdCompressor, ZstdDecompressor

from keyrange.backups.location.contract import Location, damaged
from keyrange.keyfile.envelope import CHECKSUM, seal

COUNT, ENTRY = struct.Struct("<I"), struct.Struct("<IQH")
MARK_SIZE = 2
# Small tenants share a chunk up to this size. It is what a tenant's restore may fetch of its neighbours in one pack.
SHARED_CHUNK = 4096
LEVEL = 1

Bytes = bytes | bytearray | memoryview


class Packed(NamedTuple):
    data: bytes
    head_size: int


class ChunkEntry(NamedTuple):
    offset: int
    size: int
    checksum: int
    marks: Sequence[int]


def head_size_for(chunks: int, marks: int = 0) -> int:
    return COUNT.size + chunks * ENTRY.size + marks * MARK_SIZE + CHECKSUM.size


def _each(code: Callable[[Any], Any], inputs: Sequence[Bytes]) -> list[memoryview]:
    """One call for all the chunks gives up the GIL once. Beside a busy thread, getting it back takes 5 ms each time."""
    return [memoryview(each) for each in code(inputs)] if inputs else []


def pack(name: str, chunks: Sequence[Bytes], marks: Sequence[Sequence[int]] | None = None) -> Packed:
    stored, marks = _each(ZstdCompressor(LEVEL).multi_compress_to_buffer, chunks), marks or [()] * len(chunks)
    entries = (
        ENTRY.pack(len(each), xxh3_64_intdigest(each), len(own)) for each, own in zip(stored, marks, strict=True)
    )
    listed = array("H", (mark for own in marks for mark in own)).tobytes()
    head = seal(b"".join((COUNT.pack(len(stored)), *entries, listed)), name.encode())
    return Packed(b"".join((head, *stored)), len(head))


def pack_by_tenant(name: str, groups: Mapping[int, Bytes]) -> Packed:
    """`groups` has each tenant's bytes by its mark."""
    chunks, marks = list[bytearray](), list[list[int]]()
    for mark, group in sorted(groups.items()):
        if not chunks or len(chunks[-1]) + len(group) > SHARED_CHUNK:
            chunks.append(bytearray())
            marks.append([])
        chunks[-1] += group
        marks[-1].append(mark)
    return pack(name, chunks, marks)


def _entries(name: str, data: bytes) -> tuple[list[ChunkEntry], int]:
    """From the start of a pack, its chunks and its size."""
    (count,) = COUNT.unpack_from(data.ljust(COUNT.size))
    marks_at = head_size_for(count) - CHECKSUM.size
    fields = list(ENTRY.iter_unpack(data[COUNT.size : marks_at])) if marks_at <= len(data) else []
    ends = [0, *accumulate(own for _, _, own in fields)]
    head = data[: (size := head_size_for(count, ends[-1]))]
    if len(head) < size or seal(head[: -CHECKSUM.size], name.encode()) != head:
        raise damaged(name, "is cut short, or its head fails its checksum")
    marks, offsets = (
        array("H", head[marks_at : -CHECKSUM.size]),
        [*accumulate((each[0] for each in fields), initial=size)],
    )
    return [
        ChunkEntry(offsets[index], stored, checksum, marks[ends[index] : ends[index + 1]])
        for index, (stored, checksum, _) in enumerate(fields)
    ], offsets[-1]


def _checked(name: str, entries: Iterable[ChunkEntry], data: bytes, start: int = 0) -> list[memoryview]:
    """The stored chunks. `data` is the pack from `start` on."""
    view, chunks = memoryview(data), []
    for offset, size, checksum, _ in entries:
        chunks.append(view[offset - start : offset - start + size])
        if xxh3_64_intdigest(chunks[-1]) != checksum:
            raise damaged(name, f"fails its checksum at offset {offset}" if len(chunks[-1]) == size else "is cut short")
    return chunks


def check_pack(name: str, data: bytes) -> list[memoryview]:
    """Raises ObjectDamage unless every byte is as it was written. Returns the stored chunks."""
    entries, size = _entries(name, data)
    if len(data) > size:
        raise damaged(name, "has bytes past its end")
    return _checked(name, entries, data)


def _expanded(stored: Sequence[Bytes]) -> list[memoryview]:
    return _each(ZstdDecompressor().multi_decompress_to_buffer, stored)


def read_pack(location: Location, name: str) -> list[memoryview]:
    return _expanded(check_pack(name, location.get(name)))


def read_chunks(
    location: Location, name: str, head_size: int, is_wanted: Callable[[int, ChunkEntry], bool]
) -> dict[int, memoryview]:
    """Fetches the head, and then only the wanted chunks. Returns those by their indexes."""
    entries = _entries(name, location.get(name, 0, head_size))[0]
    indexes, stored = [index for index, each in enumerate(entries) if is_wanted(index, each)], []
    for _, neighbours in groupby(enumerate(indexes), lambda pair: pair[1] - pair[0]):
        run = [entries[index] for _, index in neighbours]
        start = run[0].offset
        stored += _checked(name, run, location.get(name, start, run[-1].offset + run[-1].size - start), start)
    return dict(zip(indexes, _expanded(stored), strict=True))


def read_tenants_chunks(location: Location, name: str, head_size: int, marks: set[int]) -> list[memoryview]:
    return list(read_chunks(location, name, head_size, lambda _, entry: not marks.isdisjoint(entry.marks)).values())
