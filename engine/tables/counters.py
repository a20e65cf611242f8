"""Counters: pairs of numbers that many writers add to.

A counter is the sum of up to STRIPES rows, each keyed by its name and a stripe's number. A thread adds to only one of
them, so that writers seldom conflict.
"""

import os
import struct
import threading

from keyrange.layers.loggedtable import MemtableLayer
from keyrange.layers.scan import scan_rows

PAIR = struct.Struct("<qq")
STRIPES = 13
PAST_STRIPES = bytes([STRIPES])


def own_stripe(name: bytes) -> bytes:
    return name + bytes([(os.getpid() + threading.get_ident()) % STRIPES])


def added(stored: bytes | None, first: int, second: int) -> bytes:
    old = PAIR.unpack(stored) if stored else (0, 0)
    return PAIR.pack(old[0] + first, old[1] + second)


def sum_stripes(table: MemtableLayer, name: bytes) -> tuple[int, int]:
    first = second = 0
    for _, stored in scan_rows(table, name, name + PAST_STRIPES):
        pair = PAIR.unpack(stored)
        first, second = first + pair[0], second + pair[1]
    return first, second
