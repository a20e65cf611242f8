"""What a repair has found and lost, kept in the store so that no kill and no lost terminal can take it away.

It is stored before each change that would hide the evidence. Until the repair has ended it is one file in the store's
folder, which keeps the store from being opened half mended. Then it moves in with the damaged files.
"""

import json
import os
import time
from collections.abc import Iterable
from glob import glob
from typing import Any, NamedTuple

from keyrange.host.guards import Closing
from keyrange.keyfile.fs import Folder, map_whole
from keyrange.maintenance.verify import Problem
from keyrange.meta.names import ORIGINALS, UNFINISHED_REPAIR

REPORT = "report.json"


class LostIds(NamedTuple):
    """An interval of ids in which the records table `key` has lost rows."""

    key: bytes
    start: bytes
    stop: bytes | None


def _read(folder: Folder, name: str) -> dict[str, Any] | None:
    file = folder.find(name)
    return None if file is None else dict(json.loads(bytes(memoryview(map_whole(file)))))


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
    def so_far(cls, folder: Folder) -> "Findings":
        """Those of a repair that was cut off, or none."""
        try:
            return cls(folder, _read(folder, UNFINISHED_REPAIR))
        except (ValueError, TypeError):
            findings, message = cls(folder), "what an earlier repair had found and lost is unreadable"
            findings.found = findings.lost = [Problem(message, UNFINISHED_REPAIR)]
            return findings

    @classmethod
    def past(cls, folder: Folder) -> list["Findings"]:
        patterns = (os.path.join(part, f"{ORIGINALS}*", REPORT) for part in ("", "*"))
        names = (name for pattern in patterns for name in glob(pattern, root_dir=folder.path))
        found = [cls(folder, stored) for name in names if (stored := _read(folder, name)) is not None]
        return sorted(found, key=lambda findings: findings.time)

    def note(self, found: Iterable[Problem] = (), lost: Iterable[Problem] = ()) -> None:
        """Adds to the findings, and stores them."""
        self.found, self.lost = list(dict.fromkeys([*self.found, *found])), list(dict.fromkeys([*self.lost, *lost]))
        _write(self.folder, UNFINISHED_REPAIR, self._fields() | {"lost_ids": self._lost_ids})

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
