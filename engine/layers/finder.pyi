from collections.abc import Sequence

from keyrange.layers.dependents import Dependents
from keyrange.layers.loggedtable import LoggedTable
from keyrange.layers.logindex import LogIndex
from keyrange.log.control import Control
from keyrange.meta.manifest import Manifest
from keyrange.meta.rows import Identity
from keyrange.meta.storefile import StoreFile

class FoundTable:
    logged: LoggedTable
    def open(self, key: bytes | None = None) -> int: ...

class TableFinder:
    control: Control
    number: int
    logs: tuple[LogIndex, ...]
    active: LogIndex
    loads: dict[int, Sequence[StoreFile]]
    dependents: Dependents
    def __init__(
        self,
        control: Control,
        manifest: Manifest,
        logs: Sequence[LogIndex],
        loads: dict[int, Sequence[StoreFile]],
        known: dict[bytes, Identity],
    ) -> None: ...
    def forget_files(self) -> None: ...
    def position(self) -> int: ...
    def identity(self, key: bytes, tag: int, offset: int) -> Identity | None: ...
    def find(self, key: bytes, tag: int, table: int) -> FoundTable: ...
    def logged_table(self, key: bytes, tag: int, table: int) -> LoggedTable: ...
