from collections.abc import Sequence

from keyrange.search.ranking.criterion import Criterion
from keyrange.search.text.analysis.tokens import Analyzer
from keyrange.search.text.variants.slots import Interpretation

class Wording(Criterion):
    def __init__(self, asked: Interpretation, analyzer: Analyzer) -> None: ...
    def weigh(self, average: float, rarities: Sequence[float]) -> None: ...
    def matches_in(self, folded: bytes, column: int) -> list[tuple[int, int]]: ...
