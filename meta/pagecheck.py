"""Checking the pages of Table.meta before LMDB follows them.

LMDB trusts every size and page number it reads, and a flipped bit in one kills the process. Only the pages
on the way to a key are checked, so the cost does not grow with the number of tenants.
"""

import os
import struct
from bisect import bisect_right

from keyrange.keyfile.envelope import damage
from keyrange.meta.names import CATALOG

# The layouts of LMDB 0.9. Of a meta page: page size, the free tree's flags, the main tree's flags and root,
# the last page in use, and the transaction.
META = struct.Struct("<40xIH42x4xH34xQQQ")
PAGE = struct.Struct("<Q2xHHH")
NODE = struct.Struct("<IHH")
BRANCH, LEAF = 1, 2
BIG_VALUE = 1
NO_ROOT = (1 << 64) - 1
FREE_TREE_FLAGS = 0x4008
MAX_DEPTH = 16
# LMDB does not write free pages at the end of its file, so a sound file can be short of its last page.
UNWRITTEN_PAGES = 1 << 16

Children = tuple[list[bytes], list[int]]


def _unsound(what: str) -> Exception:
    return damage(f"{CATALOG}: {what} is damaged or cut short")


class PageCheck:
    def __init__(self, fd: int) -> None:
        self._fd = fd
        self._page_size = self._meta(0)[0]
        if self._page_size not in (4096, 8192, 16384, 32768):
            raise _unsound("the first page")
        pages = os.fstat(fd).st_size // self._page_size
        for index in 0, 1:
            page_size, free_flags, flags, _, last_page, transaction = self._meta(index * self._page_size)
            expected = page_size == self._page_size and free_flags == FREE_TREE_FLAGS and not flags
            if not expected or last_page > pages + UNWRITTEN_PAGES or (transaction and transaction % 2 != index):
                raise _unsound(f"page {index}")
        self._transaction, self._root = -1, NO_ROOT
        self._checked: dict[int, Children] = {}

    def begin(self, transaction: int) -> bool:
        """False if later commits have overwritten what says where this transaction's tree is."""
        if transaction != self._transaction:
            *_, root, _, found = self._meta(transaction % 2 * self._page_size)
            if found < transaction:
                raise _unsound(f"page {transaction % 2}")
            if found > transaction:
                return False
            self._transaction, self._root, self._checked = transaction, root, {}
        return True

    def path_to(self, key: bytes) -> None:
        number = self._root
        for _ in range(MAX_DEPTH):
            if number == NO_ROOT:
                return
            keys, children = self._children(number)
            number = children[bisect_right(keys, key, 1) - 1] if children else NO_ROOT
        raise _unsound(f"page {number}")

    def whole_tree(self) -> None:
        level = [] if self._root == NO_ROOT else [self._root]
        seen: set[int] = set()
        while level:
            below = [self._children(number)[1] for number in level]
            if seen.intersection(level) or any(below) != all(below):
                raise _unsound(f"a page near {level[0]}")
            seen.update(level)
            level = [child for children in below for child in children]

    def _meta(self, offset: int) -> tuple[int, ...]:
        data = os.pread(self._fd, META.size, offset)
        if len(data) < META.size:
            raise _unsound("the start")
        return META.unpack(data)

    def _children(self, number: int) -> Children:
        """Of a branch; a leaf has none."""
        if number not in self._checked:
            try:
                self._checked[number] = self._parse(number)
            except (ValueError, struct.error):
                raise _unsound(f"page {number}") from None
        return self._checked[number]

    def _parse(self, number: int) -> Children:
        size = self._page_size
        page = os.pread(self._fd, size, number * size)
        own_number, kind, lower, upper = PAGE.unpack_from(page)
        count = (lower - PAGE.size) // 2
        if len(page) != size or own_number != number or kind not in (BRANCH, LEAF):
            raise ValueError
        if not lower <= upper <= size or count < (2 if kind == BRANCH else 1):
            raise ValueError
        keys, children = [], []
        for start in struct.unpack_from(f"<{count}H", page, PAGE.size):
            value_size, flags, key_size = NODE.unpack_from(page, start)
            end = start + NODE.size + key_size
            if kind == BRANCH:
                keys.append(page[start + NODE.size : end])
                children.append(flags << 32 | value_size)
            elif flags == BIG_VALUE:
                (first,) = struct.unpack_from("<Q", page, end)
                if first * size + PAGE.size + value_size > os.fstat(self._fd).st_size:
                    raise ValueError
            elif flags:
                raise ValueError
            else:
                end += value_size
            if start < upper or end > size:
                raise ValueError
        # Otherwise LMDB's search could take another way down than the one checked.
        if keys[1:] != sorted(set(keys[1:])):
            raise ValueError
        return keys, children
