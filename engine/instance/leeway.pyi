from collections.abc import Mapping
from typing import Any

from keyrange.layers.finder import TableFinder
from keyrange.log.batch import Batch

class Leeway:
    quota: Mapping[str, Any]
    def __init__(self, follower: object, quota: Mapping[str, Any], largest_batch: int, limits_size: bool) -> None: ...
    def clears(self, batch: Batch) -> bool: ...
    def grant(self, files: TableFinder, tag: int, position: int, records: int, size: int) -> None: ...
