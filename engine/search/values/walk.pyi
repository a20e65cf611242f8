from keyrange.layers.layer import Layer
from keyrange.search.ranking.bitmap import IdBitmap
from keyrange.search.ranking.sieve import Sieve

class EntryForm:
    def __init__(self, types: list[int], has_nulls: bool, hashed: bool) -> None: ...

def walk_values(
    sieve: Sieve,
    entries: Layer | None,
    form: EntryForm,
    bounds: list[tuple[bytes, bytes | None]],
    by_id: bool = False,
    decides: bool = False,
    first: int = 0,
    matched: int = 0,
    descending: bool = False,
) -> None: ...
def add_ids(bitmap: IdBitmap, entries: Layer, form: EntryForm, bounds: list[tuple[bytes, bytes | None]]) -> None: ...
def intersect(sieve: Sieve, sources: list[tuple[Layer | None, bytes, bytes | None]], decides: bool) -> None: ...
