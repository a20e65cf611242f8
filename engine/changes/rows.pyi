from typing import Any

from keyrange.layers.loggedtable import MemtableLayer

PUT_KIND: int
DELETE_KIND: int

def head_from(rows: MemtableLayer, stamp: int) -> tuple[int, int, bool] | None: ...
def changes_from(
    rows: MemtableLayer, stamp: int, skipped: int, most: int, most_bytes: int
) -> tuple[list[tuple[Any, ...]], bool]: ...
