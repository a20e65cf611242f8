from collections.abc import Iterable
from typing import Any

from keyrange.layers.layer import Layer

class Decoder:
    names: list[str]
    def __init__(self, columns: Iterable[tuple[int, str, int]], fills: bytes) -> None: ...
    def __call__(self, stored: bytes) -> dict[str, Any]: ...
    def fetch(self, records: Layer, id: bytes) -> dict[str, Any] | None: ...
