from keyrange.search.text.analysis.folding import TextFolding
from keyrange.search.text.analysis.stemming import Stems

FOLDINGS: dict[int, TextFolding]

class Analyzer:
    version: int
    unit: float
    def __init__(
        self, version: int, columns: list[tuple[int, int, int, Stems | None]], unit: float, fills: bytes
    ) -> None: ...
    def tokens(self, text: bytes, stems: Stems | None = None) -> list[tuple[str, bytes, int, int]]: ...
    def plain_terms(self, query: bytes, match_all: bool) -> list[bytes] | None: ...
