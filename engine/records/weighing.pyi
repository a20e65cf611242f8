from collections.abc import Iterable

from keyrange.layers.layer import Layer

LEAST_RECORD_WEIGHT: int

class Scale:
    def __init__(self, columns: Iterable[tuple[int, str, int, int]], fills: bytes) -> None: ...
    def weigh(self, records: Layer, id: bytes) -> int: ...
