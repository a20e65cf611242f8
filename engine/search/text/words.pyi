from collections.abc import Sequence

from keyrange.search.ranking.criterion import Criterion
from keyrange.search.text.analysis.tokens import Analyzer

class Words(Criterion):
    def __init__(self, terms: list[bytes], match_all: bool, analyzer: Analyzer, weights: Sequence[float]) -> None: ...
