from collections.abc import Iterator

from keyrange.keyfile.reader import Range

class Cursor:
    def rows(self, target: bytes | None) -> Iterator[tuple[bytes, bytes | None]]: ...

def cursor_over(range: Range, reverse: bool = False) -> Cursor: ...
