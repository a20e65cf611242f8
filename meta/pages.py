"""Reading Table.meta, page by page and without LMDB.

LMDB trusts every size and page number that it reads, so a flipped bit kills the process. Its readers also write to a
lock file, which a read-only opening may not do, a full disk turns into SIGBUS, and a fork or a second container breaks.

A commit never changes a page of the previous tree, and ends by rewriting one of the two meta pages. So a read needs no
lock: if those two are the same after the read as before, it has seen one whole tree.
"""

import struct
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from typing import TypeVar

from keyrange.caches import remember
from keyrange.errors import CorruptionError
from keyrange.host.patience import Patience, Retries
from keyrange.keyfile.descriptor import Descriptor
from keyrange.keyfile.envelope import damage
from keyrange.meta.names import CATALOG

# The bytes of LMDB 0.9. Of a meta page: magic, version, page size, the free tree's flags, the main tree's flags,
# entries and root, the last page in use, and the transaction.
META = struct.Struct("<16xII16xIH42x4xH26xQQQQ")
# Where a meta page has the root of the tree that lists the free pages.
FREE_ROOT = struct.Struct("<80xQ")
# A page's header: its number, its kind, and where its free space starts and ends. The nodes' offsets follow.
PAGE = struct.Struct("<Q2xHHH")
# A node's header: the value's size, flags, and the key's size. In a branch the first two are the child's page number.
NODE = struct.Struct("<IHH")
MAGIC, VERSION = 0xBEEFC0DE, 1
BRANCH, LEAF = 1, 2
# A node's flag: the value is on pages of its own, and the node has the number of the first.
BIG_VALUE = 1
NO_ROOT = (1 << 64) - 1
# MDB_NOSUBDIR and MDB_INTEGERKEY, as in every file that environment.py writes.
FREE_TREE_FLAGS = 0x4008
MAX_TREE_DEPTH = 16
# How many leaves a Tree keeps, so that memory does not grow with the number of tenants.
KEPT_LEAVES = 128
# LMDB does not write free pages at the end of its file, so a sound file may be this many short of its last page.
UNWRITTEN_PAGES = 1 << 16

Result = TypeVar("Result")


def _unsound(what: str) -> CorruptionError:
    return damage(f"{CATALOG}: {what} is damaged or cut short")


class TreePage:
    """A branch, whose nodes lead to pages, or a leaf, whose nodes hold values. Damage raises struct.error."""

    def __init__(self, data: bytes, number: int) -> None:
        own_number, self.kind, lower, upper = PAGE.unpack_from(data)
        count = (lower - PAGE.size) // 2
        if own_number != number or self.kind not in (BRANCH, LEAF) or not lower <= upper <= len(data):
            raise struct.error
        if count < (2 if self.kind == BRANCH else 1):
            raise struct.error
        self.data = data
        self.nodes: tuple[int, ...] = struct.unpack_from(f"<{count}H", data, PAGE.size)

    def key(self, node: int) -> bytes:
        return self.data[node + NODE.size : node + NODE.size + NODE.unpack_from(self.data, node)[2]]

    def child(self, node: int) -> int:
        low, high, _ = NODE.unpack_from(self.data, node)
        return int(high << 32 | low)


class Tree:
    """Table.meta as one commit left it. `metas` is the start of the file, through its second meta page."""

    def __init__(self, file: Descriptor, page_size: int, metas: bytes) -> None:
        self._file, self._page_size, self.metas = file, page_size, metas
        self._size = file.status().st_size
        if len(metas) < page_size + META.size:
            raise _unsound("the start")
        commits = []
        for index in 0, 1:
            *kind, entries, root, last_page, transaction = META.unpack_from(metas, index * page_size)
            if (
                kind != [MAGIC, VERSION, page_size, FREE_TREE_FLAGS, 0]
                or last_page > self._size // page_size + UNWRITTEN_PAGES
                or (transaction and transaction % 2 != index)
            ):
                raise _unsound(f"page {index}")
            commits.append((transaction, root, entries, *FREE_ROOT.unpack_from(metas, index * page_size)))
        _, self._root, self.entries, self._free_root = max(commits)
        self._branches: dict[int, tuple[list[bytes], list[int]]] = {}
        self._leaves: dict[int, TreePage] = {}
        self._values: dict[bytes, bytes | None] = {}

    def get_often(self, key: bytes) -> bytes | None:
        """As `get`, and remembers the value."""
        if key not in self._values:
            self._values[key] = self.get(key)
        return self._values[key]

    def get(self, key: bytes) -> bytes | None:
        number = self._root
        try:
            for _ in range(MAX_TREE_DEPTH):
                if number == NO_ROOT:
                    return None
                if number not in self._branches:
                    page = self._leaves.get(number) or self._page(number)
                    if page.kind == LEAF:
                        remember(self._leaves, number, page, KEPT_LEAVES)
                        found = page.nodes[bisect_left(page.nodes, key, key=page.key) :][:1]
                        return self._value(page, found[0]) if found and page.key(found[0]) == key else None
                    self._branches[number] = list(map(page.key, page.nodes)), list(map(page.child, page.nodes))
                keys, children = self._branches[number]
                number = children[bisect_right(keys, key, 1) - 1]
        except struct.error:
            pass
        raise _unsound(f"page {number}")

    def everything(self) -> dict[bytes, bytes]:
        """Every key with its value. It also checks that a search for each key would be led to it."""
        found: dict[bytes, bytes] = {}
        # Pages, each with the keys that its parent allows it: from the first, and below the second if there is one.
        waiting: list[tuple[int, bytes, bytes | None]] = [] if self._root == NO_ROOT else [(self._root, b"", None)]
        seen = set()
        while waiting:
            number, low, high = waiting.pop()
            try:
                page = self._page(number)
                # A branch's first node has no key of its own.
                keys = list(map(page.key, page.nodes))[page.kind == BRANCH :]
                if number in seen or keys != sorted(set(keys)) or keys[0] < low or (high and keys[-1] >= high):
                    raise struct.error
                seen.add(number)
                if page.kind == BRANCH:
                    waiting += zip(map(page.child, page.nodes), [low, *keys], [*keys, high], strict=True)
                else:
                    found.update(zip(keys, (self._value(page, node) for node in page.nodes), strict=True))
            except struct.error:
                raise _unsound(f"page {number}") from None
        return found

    def unused_bytes(self) -> list[tuple[int, int]]:
        """The (offset, size) of all that neither this tree nor its list of free pages reads. Both must be sound."""
        size, unused = self._page_size, []
        free = set(range(2, self._size // size))
        waiting = [root for root in (self._root, self._free_root) if root != NO_ROOT]
        while waiting:
            free.remove(number := waiting.pop())
            page = self._page(number)
            *_, lower, upper = PAGE.unpack_from(page.data)
            unused.append((number * size + lower, upper - lower))
            if page.kind == BRANCH:
                waiting += map(page.child, page.nodes)
                continue
            for node in page.nodes:
                length, flags, key_size = NODE.unpack_from(page.data, node)
                if flags == BIG_VALUE:
                    (first,) = struct.unpack_from("<Q", page.data, node + NODE.size + key_size)
                    end = first * size + PAGE.size + length
                    free.difference_update(range(first, -(-end // size)))
                    unused.append((end, -end % size))
        return unused + [(number * size, size) for number in sorted(free)]

    def _read(self, size: int, offset: int) -> bytes:
        data = self._file.read(size, offset) if offset + size <= self._size else b""
        if len(data) != size:
            raise struct.error
        return data

    def _page(self, number: int) -> TreePage:
        return TreePage(self._read(self._page_size, number * self._page_size), number)

    def _value(self, page: TreePage, node: int) -> bytes:
        size, flags, key_size = NODE.unpack_from(page.data, node)
        start = node + NODE.size + key_size
        if flags == BIG_VALUE:
            (first,) = struct.unpack_from("<Q", page.data, start)
            return self._read(size, first * self._page_size + PAGE.size)
        if flags or start + size > len(page.data):
            raise struct.error
        return page.data[start : start + size]


class Pages:
    """Reads Table.meta without a lock, starting again if a commit comes in between."""

    def __init__(self, file: Descriptor, patience: Patience) -> None:
        self._file, self._patience = file, patience
        self._page_size: int = META.unpack(file.read(META.size, 0).ljust(META.size))[2]
        if self._page_size not in (4096, 8192, 16384, 32768):
            raise _unsound("the first page")
        self._tree: Tree | None = None

    def read(self, read: Callable[[Tree], Result]) -> Result:
        """What `read` makes of the newest tree."""
        tree, retries = self._tree, None
        while True:
            metas = self._metas() if tree is None else tree.metas
            try:
                tree = self._tree = tree or Tree(self._file, self._page_size, metas)
                result = read(tree)
                if self._metas() == metas:
                    return result
            except CorruptionError:
                if self._metas() == metas:
                    raise
            tree, retries = None, retries or Retries(self._patience, f"reading {CATALOG}")
            retries.count()

    def _metas(self) -> bytes:
        return self._file.read(self._page_size + META.size, 0)
