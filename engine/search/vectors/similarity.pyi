from keyrange.search.ranking.criterion import Criterion

class Similarity(Criterion):
    def __init__(self, number: int, fills: bytes, metric: str, query: bytes) -> None: ...

def allow_avx512(allowed: bool) -> None: ...

METRIC_CODES: dict[str, int]
