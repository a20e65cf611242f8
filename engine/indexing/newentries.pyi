from collections.abc import Callable

from keyrange.keyfile.reader import Range
from keyrange.keyfile.writing.sorter import Sorter

def add_entries(
    sorter: Sorter,
    records: Range,
    entries_of: Callable[[bytes, bytes], list[bytes]],
    size_in: Callable[[bytes], int] | None,
    breathe: Callable[[], None],
) -> tuple[int, int]: ...
