"""Making the files of one folder sound again, with all that can still be read. keyrange/repairs.py does the rest."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from keyrange.errors import CorruptionError, InvalidInputError
from keyrange.host.guards import Closing, holding
from keyrange.host.patience import Patience
from keyrange.instance.creation import FIRST_LOG, open_folder
from keyrange.instance.engine import open_engine
from keyrange.instance.settings import Settings
from keyrange.keyfile.fs import Folder, storage_errors
from keyrange.maintenance.findings import Findings
from keyrange.maintenance.rebuild import Rebuild, keep_originals, renewed_catalog
from keyrange.maintenance.verify import Problem, inside, verify
from keyrange.meta.catalog import write_catalog
from keyrange.meta.names import CATALOG, CONTROL, ROUTER


class RepairReport(NamedTuple):
    """`found` is empty if the store was sound. `originals` is the folder where the damaged files are kept."""

    found: list[Problem]
    lost: list[Problem]
    originals: str | None


def report_of(findings: Findings) -> RepairReport:
    folders = (os.path.join(findings.folder.path, part, name) for part, name in sorted(findings.originals.items()))
    return RepairReport(findings.found, findings.lost, ", ".join(folders) or None)


def problems_in(path: str) -> list[Problem]:
    # Opening would take a store that has never been written to, and has lost Table.meta, for no store at all.
    if os.path.exists(os.path.join(path, FIRST_LOG)) and not os.path.exists(os.path.join(path, CATALOG)):
        return [Problem(f"{path} has a store's files but no {CATALOG}", CATALOG)]
    try:
        with Closing(open_engine(path, Settings(readonly=True), create=False)) as engine:
            return verify(engine).problems
    except CorruptionError as error:
        return [Problem.from_error(error)]


@holding
def alone(path: str) -> Iterator[Folder]:
    with Closing(open_folder(path, Patience(), create=False)) as folder, storage_errors():
        if not folder.keep(folder.open(".", private=True)).try_lock():
            raise InvalidInputError("the store is open in some process; stop them all before repairing it")
        folder.model = folder.status(CATALOG) or folder.status(CONTROL) or folder.directory.status()
        yield folder


def repair_files(findings: Findings, part: str, found: list[Problem]) -> None:
    """Repairs one part of the store, in which `problems_in` has `found` something."""
    path, originals = os.path.join(findings.folder.path, part), findings.originals_in(part)
    if all(each.file == CATALOG for each in found):
        with alone(path) as folder:
            if (renewed := renewed_catalog(folder)) is not None:
                keep_originals(folder, {CATALOG}, originals)
                write_catalog(folder, renewed)
        if renewed is not None:
            findings.found += inside(part, found)
            found = problems_in(path)
    if not found:
        findings.note()
        return
    with alone(path) as folder:
        rebuild = Rebuild(folder)

        def before_replacing() -> None:
            losses = inside(part, rebuild.losses.problems)
            findings.add_lost_ids(part, rebuild.losses.ids)
            if part == ROUTER:
                # All that it has is made anew from the shards, so nothing is lost with it.
                findings.note(inside(part, found) + losses)
            else:
                findings.note(inside(part, found), losses)

        rebuild.run({each.file for each in found}, originals, before_replacing)
