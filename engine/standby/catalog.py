"""A standby's manifest and rows, which come from its state and its files' trailers. Its Table.meta is empty."""

from keyrange.keyfile.envelope import damage
from keyrange.keyfile.fs import Folder
from keyrange.meta import environment
from keyrange.meta.catalog import NEW_CATALOG, Catalog
from keyrange.meta.generation import Generation
from keyrange.meta.manifest import Manifest
from keyrange.meta.names import CATALOG
from keyrange.meta.rows import CatalogRow
from keyrange.standby.state import StandbyPart, StateFile


def write_empty_catalog(folder: Folder) -> None:
    """It has no manifest, so whatever does not know that the folder is a standby's refuses it."""
    folder.remove(NEW_CATALOG)
    folder.create(NEW_CATALOG).close()
    environment.commit(folder, NEW_CATALOG, ())
    folder.rename(NEW_CATALOG, CATALOG)
    folder.sync()


def manifest_of(part: StandbyPart) -> Manifest:
    return Manifest(part.manifest, "standby: the list of files")


class _PartOfState:
    """Generations keep this, and not their catalog."""

    def __init__(self, state: StateFile, name: str, catalog: Catalog) -> None:
        self._state, self._name, self._stored_manifest = state, name, catalog.manifest
        self._last: Manifest | None = None

    def read(self) -> StandbyPart | None:
        if (state := self._state.read()) is None:
            return None
        if self._name not in state.parts:
            raise damage(f"the standby has no {self._name}")
        return state.parts[self._name]

    def manifest(self) -> Manifest:
        part, last = self.read(), self._last
        if part is None:
            return self._stored_manifest()
        if last is None or last.sealed != part.manifest:
            self._last = last = manifest_of(part)
        return last


class StandbyCatalog(Catalog):
    """Once the store has been promoted, it is an ordinary Catalog."""

    def __init__(self, folder: Folder, state: StateFile, name: str) -> None:
        super().__init__(folder)
        self._part = _PartOfState(state, name, self)
        self.manifest = self._part.manifest

    def standby_position(self) -> int | None:
        return None if (part := self._part.read()) is None else part.position

    def row(self, generation: Generation, key: bytes) -> CatalogRow | None:
        if (part := self._part.read()) is None:
            return super().row(generation, key)
        saved = part.rows.get(key) if part.rows and part.manifest == generation.manifest.sealed else None
        if saved is not None and generation.is_current(key, row := CatalogRow.decode(saved)):
            return row
        return generation.listed_row(key)

    def sound_rows(self) -> tuple[dict[bytes, CatalogRow], bool]:
        if (part := self._part.read()) is None:
            return super().sound_rows()
        return {key: CatalogRow.decode(row) for key, row in (part.rows or {}).items()}, part.rows is not None
