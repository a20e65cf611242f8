"""What a repair has found and lost, kept in the store so that no kill and no lost terminal can take it away.

It is stored before each change that would hide the evidence. Until the repair has ended it is one file in the store's
folder, which keeps the store from being opened half mended. Then it moves in with the damaged files.
"""

import json
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from glob import glob
from typing import Any, NamedTuple

from keyrange.errors import CorruptionError, InvalidInputError, NotFoundError, UniqueError
from keyrange.host.guards import Closing
from keyrange.keyfile.fs import Folder, map_whole
from keyrange.maintenance.verify import Problem, problem
from keyrange.meta.names import ORIGINALS, UNFINISHED_REPAIR

REPORT = "report.json"


class LostIds(NamedTuple):
    """An interval of ids in which the records table `key` has lost rows."""

    key: bytes
    start: bytes
    stop: bytes | None


def _write(folder: Folder, name: str, fields: dict[str, Any]) -> None:
    with folder.locked_draft() as (draft, file):
        file.write(json.dumps(fields, indent=1).encode(), 0)
        file.sync()
        folder.rename(draft, name)
    folder.sync()


class Findings:
    """`folder` is the store's. A `part` is the name of a sharded store's subfolder, or "" for the folder itself."""

    def __init__(self, folder: Folder, stored: dict[str, Any] | None = None) -> None:
        self.folder, stored = folder, stored or {}
        self.found = [Problem(**each) for each in stored.get("found", ())]
        self.lost = [Problem(**each) for each in stored.get("lost", ())]
        # By part, the name of the folder in it that has its damaged files.
        self.originals: dict[str, str] = stored.get("originals", {})
        self._lost_ids: dict[str, list[list[str | None]]] = stored.get("lost_ids", {})
        self.time: float = stored.get("time", time.time())

    @classmethod
    def read(cls, folder: Folder, name: str = UNFINISHED_REPAIR) -> "Findings":
        """By default those of a repair that was cut off. Without such a file there are none yet."""
        if (file := folder.find(name)) is None:
            return cls(folder)
        try:
            return cls(folder, dict(json.loads(bytes(memoryview(map_whole(file))))))
        except (ValueError, TypeError):
            unreadable = [Problem("what an earlier repair found and lost is unreadable", name)._asdict()]
            return cls(folder, {"found": unreadable, "lost": unreadable})

    @classmethod
    def past(cls, folder: Folder) -> list["Findings"]:
        patterns = (os.path.join(part, f"{ORIGINALS}*", REPORT) for part in ("", "*"))
        names = (name for pattern in patterns for name in glob(pattern, root_dir=folder.path))
        return sorted((cls.read(folder, name) for name in names), key=lambda findings: findings.time)

    def note(self, found: Iterable[Problem] = (), lost: Iterable[Problem] = ()) -> None:
        """Adds to the findings, and stores them."""
        self.found, self.lost = list(dict.fromkeys([*self.found, *found])), list(dict.fromkeys([*self.lost, *lost]))
        _write(self.folder, UNFINISHED_REPAIR, self._fields() | {"lost_ids": self._lost_ids})

    @contextmanager
    def despite_failure(self, tenant: str) -> Iterator[None]:
        """For mending one tenant. What cannot be mended is reported, since it must not keep all the others shut out."""
        try:
            yield
        except (CorruptionError, InvalidInputError, NotFoundError, UniqueError) as error:
            loss = problem(f"tenant {tenant!r} could not be mended in full: {error}", "")
            self.note(lost=[loss._replace(tenant=tenant)])

    def add_lost_ids(self, part: str, intervals: Iterable[LostIds]) -> None:
        self._lost_ids.setdefault(part, []).extend(
            [None if each is None else each.hex() for each in interval] for interval in intervals
        )

    def lost_ids(self, part: str) -> list[LostIds]:
        return [
            LostIds(bytes.fromhex(key or ""), bytes.fromhex(start or ""), None if stop is None else bytes.fromhex(stop))
            for key, start, stop in self._lost_ids.get(part, ())
        ]

    def losses_of(self, tenant: str, part: str | None = None) -> list[Problem]:
        """The losses that are, or may be, this tenant's: in one part, or in any."""
        own = (each for each in self.lost if each.tenant in (None, tenant))
        return [each for each in own if not part or each.file.startswith(part + os.sep)]

    def originals_in(self, part: str) -> str:
        """The name that the folder for a part's damaged files has, or will have."""
        return self.originals.setdefault(part, f"{ORIGINALS}{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}")

    def own_folder(self) -> str:
        """The path of the folder for the report and for copies of tenants: one that has damaged files, if any has."""
        part = min(self.originals, default="")
        with Closing(Folder(part or ".", inside=self.folder)) as parent:
            parent.make_subfolder(self.originals_in(part))
            return os.path.join(self.folder.path, part, self.originals[part])

    def finish(self) -> None:
        with Closing(Folder(self.own_folder(), inside=self.folder)) as kept:
            _write(kept, REPORT, self._fields())
        self.folder.remove(UNFINISHED_REPAIR)
        self.folder.sync()

    def _fields(self) -> dict[str, Any]:
        listed = {"found": [each._asdict() for each in self.found], "lost": [each._asdict() for each in self.lost]}
        return {"time": self.time, **listed, "originals": self.originals}
