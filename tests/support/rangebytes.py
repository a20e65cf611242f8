"""The bytes of a range as docs/format.md gives them, for tests that damage or forge one."""

import struct
from typing import NamedTuple

from xxhash import xxh3_64_intdigest

FORMAT_1, WHOLE_INDEX, PAGED_INDEX = range(3)
PAGE = 4096
FOOTER = struct.Struct("<7QIHBBQ")
FENCE_SIZE = 24


class Places(NamedTuple):
    """What the footer says, and where each part of the index starts by that."""

    layout: int
    blocks: int
    blocks_size: int
    heads: int
    offsets: int
    fences: int
    fence_keys: int
    filter: int
    samples: int
    page_checksums: int
    padding: int


def round_up(size, unit):
    return -(-size // unit) * unit


def places(data):
    blocks, size, _, _, _, keys, masks, words, prefix, layout, gap, _ = FOOTER.unpack(data[-FOOTER.size :])
    paged = layout == PAGED_INDEX
    heads = round_up(size, 64) + 64 * gap if paged else round_up(size, 8)
    offsets = heads + round_up(8 * blocks, PAGE if paged else 8)
    fences = offsets + 8 * (blocks + 1)
    fence_keys = fences + blocks * (FENCE_SIZE + 8 * (layout == FORMAT_1))
    bloom = round_up(fence_keys + keys + prefix + masks, 8)
    samples = bloom + 8 * words
    checksums = samples + paged * 8 * (offsets - heads) // PAGE
    padding = checksums + paged * 8 * round_up(checksums - heads, PAGE) // PAGE
    return Places(layout, blocks, size, heads, offsets, fences, fence_keys, bloom, samples, checksums, padding)


def block_bounds(data):
    at = places(data)
    return [struct.unpack_from("<QQ", data, at.offsets + 8 * block) for block in range(at.blocks)]


def reseal(data):
    """Makes the checksums of a range valid again, as far as its footer leads to them."""
    at = places(data)
    if at.padding > len(data) - FOOTER.size:
        return data
    for block, (start, end) in enumerate(block_bounds(data)):
        if at.layout == FORMAT_1:
            struct.pack_into("<Q", data, at.fences + (8 + FENCE_SIZE) * block, xxh3_64_intdigest(data[start:end]))
        elif start + 8 <= end <= at.blocks_size:
            struct.pack_into("<Q", data, end - 8, xxh3_64_intdigest(data[start : end - 8], start))
    index = data[at.heads : at.page_checksums]
    for page, place in enumerate(range(at.page_checksums, at.padding, 8)):
        struct.pack_into("<Q", data, place, xxh3_64_intdigest(index[page * PAGE : (page + 1) * PAGE], page))
    covered = at.padding if at.layout == PAGED_INDEX else at.blocks_size
    struct.pack_into("<Q", data, len(data) - 8, xxh3_64_intdigest(data[covered:-8]))
    return data


def as_format_1(data):
    """The same rows, masks and filter in the layout of format 1."""
    at, footer = places(data), list(FOOTER.unpack(data[-FOOTER.size :]))
    blocks, offsets = bytearray(), [0]
    for start, end in block_bounds(data):
        blocks += data[start : end - 8]
        offsets.append(len(blocks))
    old = blocks + bytes(-len(blocks) % 8) + data[at.heads : at.heads + 8 * at.blocks]
    old += struct.pack(f"<{len(offsets)}Q", *offsets)
    for fence in range(at.fences, at.fence_keys, FENCE_SIZE):
        old += bytes(8) + data[fence : fence + FENCE_SIZE]
    old += data[at.fence_keys : at.samples]
    footer[1], footer[9], footer[10] = len(blocks), FORMAT_1, 0
    return bytes(reseal(old + bytes(-(len(old) + FOOTER.size) % 64) + FOOTER.pack(*footer)))
