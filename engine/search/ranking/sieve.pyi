from collections.abc import Callable, Iterable

from keyrange.layers.layer import Layer
from keyrange.records.decoder import Decoder
from keyrange.search.hit import Hit
from keyrange.search.ranking.bitmap import IdBitmap
from keyrange.search.ranking.criterion import Criterion

DISTANCE_KEY: int
SCORE_KEY: int
ID_KEY: int

class Sieve:
    matches: int
    full: bool
    def __init__(
        self,
        records: Layer | None,
        fills: bytes,
        criteria: list[Criterion],
        order: Iterable[tuple[int, int, bool]],
        wanted: int,
        after: bytes | None,
        seconds: float | None,
    ) -> None: ...
    def scan(self, by_id: bool, without_gil: bool) -> None: ...
    def begin(self, budget: int | None, repeats: bool, find_bitmap: Callable[[], IdBitmap | None]) -> None: ...
    def scan_backwards(self) -> None: ...
    def end(self) -> bool: ...
    def hits(self, decoder: Decoder, limit: int | None) -> list[Hit]: ...
    def ids(self) -> list[bytes]: ...
