from collections.abc import Iterable

from keyrange.search.ranking.criterion import Criterion

class LongKeys(Criterion):
    def __init__(self, numbers: Iterable[int], fills: bytes, room: int, wanted: int) -> None: ...
