from collections.abc import Callable

from keyrange.keyfile.descriptor import Descriptor
from keyrange.keyfile.fs import Folder

NO_LIMIT: int

class Output:
    size: int
    cancelled: bool
    overlapped: bool
    progress: Callable[[int], object] | None
    limit: int
    on_full: Callable[[int, int, bytes], object] | None
    def __init__(self, place: Descriptor | Folder) -> None: ...
    def switch(self, file: Descriptor) -> None: ...
    def truncate(self, size: int) -> None: ...
    def write(self, data: bytes) -> None: ...
    def flush(self) -> None: ...
    def close(self) -> None: ...
