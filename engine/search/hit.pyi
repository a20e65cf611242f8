from typing import Any, final

@final
class Hit:
    _key: bytes
    highlights: dict[str, Any] | None
    def __init__(
        self,
        id: str,
        record: dict[str, Any],
        distance_m: float | None = None,
        score: float | None = None,
        _key: bytes = b"",
        highlights: dict[str, Any] | None = None,
    ) -> None: ...
    @property
    def id(self) -> str: ...
    @property
    def record(self) -> dict[str, Any]: ...
    @property
    def distance_m(self) -> float | None: ...
    @property
    def score(self) -> float | None: ...

def sort_key(hit: Hit) -> bytes: ...
