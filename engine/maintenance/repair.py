"""Making a damaged store sound again, with all that can still be read and an account of the rest."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from keyrange.errors import CorruptionError, InvalidInputError
from keyrange.host.forks import Unforkable
from keyrange.host.guards import Closing, holding
from keyrange.host.patience import Patience
from keyrange.instance.creation import open_folder
from keyrange.instance.engine import open_engine
from keyrange.instance.settings import Settings
from keyrange.keyfile.fs import Folder, storage_errors
from keyrange.maintenance.rebuild import Rebuild, rebuild_catalog
from keyrange.maintenance.verify import Problem, collections_in, inside, problem, verify
from keyrange.meta.names import CATALOG, CONTROL, ROUTER, SHARD, describe, prefix_of
from keyrange.tables.live import LiveScope


class RepairReport(NamedTuple):
    """`found` is empty if the store was sound. `originals` is the folder where the damaged files are kept."""

    found: list[Problem]
    lost: list[Problem]
    originals: str | None


def repair(path: str | os.PathLike[str]) -> RepairReport:
    """Rewrites a damaged store from what is readable. Nobody may have it open.

    It needs room for a copy, unless only Table.meta is damaged.
    """
    folder = os.path.realpath(path)
    if not os.path.isdir(os.path.join(folder, ROUTER)):
        return _repair(folder)
    names = [name for name in sorted(os.listdir(folder)) if name == ROUTER or name.startswith(SHARD)]
    reports = {name: _repair(os.path.join(folder, name)) for name in names}
    return RepairReport(
        [each for name, report in reports.items() for each in inside(name, report.found)],
        [each for name, report in reports.items() for each in inside(name, report.lost)],
        ", ".join(report.originals for report in reports.values() if report.originals) or None,
    )


def _repair(path: str) -> RepairReport:
    found = left = _problems(path)
    if not found:
        return RepairReport([], [], None)
    originals, losses = None, []
    if all(each.file == CATALOG for each in found):
        with _alone(path) as folder:
            originals = rebuild_catalog(folder)
        if originals is not None:
            left = _problems(path)
            found = found + [each for each in left if each not in found]
    if left:
        with _alone(path) as folder:
            rebuild = Rebuild(folder)
            originals, losses = rebuild.run({each.file for each in left}, originals), rebuild.losses
    return RepairReport(found, losses + _mend_collections(path), originals)


@holding
def _alone(path: str) -> Iterator[Folder]:
    with Closing(open_folder(path, Patience(), create=False)) as folder, storage_errors():
        if not folder.keep(folder.open(".", private=True)).try_lock():
            raise InvalidInputError("the store is open in some process; stop them all before repairing it")
        folder.model = folder.status(CATALOG) or folder.status(CONTROL) or folder.directory.status()
        yield folder


def _mend_collections(path: str) -> list[Problem]:
    """Rebuilds indexes that do not match the records that are left. Returns what could not be saved."""
    lost = []
    with Closing(open_engine(path, Settings(auto_compact=False), create=False)) as engine:
        for start in collections_in(engine):
            with Unforkable():
                from keyrange.indexing.scrub import mend

            if (loss := mend(LiveScope(engine, prefix_of(start)), start)) is not None:
                lost.append(problem(f"{describe(start)}: {loss}", CATALOG, start))
    return lost


def _problems(path: str) -> list[Problem]:
    try:
        with Closing(open_engine(path, Settings(readonly=True), create=False)) as engine:
            return verify(engine).problems
    except CorruptionError as error:
        return [Problem.from_error(error)]
