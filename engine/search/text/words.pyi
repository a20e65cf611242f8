from collections.abc import Sequence

from keyrange.search.ranking.criterion import Criterion

class Words(Criterion):
    def __init__(
        self, terms: list[bytes], match_all: bool, columns: bytes, fills: bytes, weights: Sequence[float]
    ) -> None: ...
