from collections.abc import Sequence

class Words:
    def __init__(self, terms: list[bytes], match_all: bool, columns: bytes, weights: Sequence[float]) -> None: ...
