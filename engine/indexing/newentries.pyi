from collections.abc import Callable

from keyrange.keyfile.cursor import Cursor
from keyrange.keyfile.writing.sorter import Sorter

def add_entries(
    sorter: Sorter,
    cursor: Cursor,
    entries_of: Callable[[bytes, bytes], list[bytes]],
    size_in: Callable[[bytes], int] | None,
) -> tuple[int, int]: ...
