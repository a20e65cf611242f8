"""Files that are being written, and the claim that keeps a sweep away from them.

A flush, a merge or a load holds the lock of one file, `TOKEN.claim`, however many files it writes. Those are named
`TOKEN-0.tmp` and on; or `TOKEN-0.load` and on, if they must outlive the claim until a flush publishes them.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from keyrange.host.forks import fork_depth
from keyrange.host.guards import holding
from keyrange.keyfile.descriptor import Descriptor
from keyrange.keyfile.fs import TEMPORARY, Folder

CLAIM, LOADED = ".claim", ".load"
_GROUPED = re.compile(rf"([0-9a-f]{{16}})(?:-\d+(?:\{TEMPORARY}|\{LOADED})|\{CLAIM})")


def token_of(name: str) -> str | None:
    """The token in the name of a claim, or of one of its files."""
    found = _GROUPED.fullmatch(name)
    return found[1] if found else None


class LoadNote(NamedTuple):
    """What a load's marker in the log says: which files the load wrote."""

    token: str
    files: int

    def encode(self) -> bytes:
        return f"{self.token} {self.files}".encode()

    @classmethod
    def decode(cls, note: bytes) -> "LoadNote":
        token, files = note.decode().split()
        return cls(token, int(files))

    def names(self) -> list[str]:
        """Oldest first."""
        return [f"{self.token}-{number}{LOADED}" for number in range(self.files)]


class Drafts:
    """One claim's files. Those that are still in `names` when it ends are removed."""

    def __init__(self, folder: Folder, token: str, claim: Descriptor, suffix: str) -> None:
        self.folder, self.token, self.claim, self._suffix = folder, token, claim, suffix
        self.names: list[str] = []

    @property
    def stand(self) -> bool:
        """False once the claim has been revoked, after which its files must not be published."""
        return self.claim.status().st_nlink > 0

    def create(self) -> tuple[str, Descriptor]:
        self.names.append(name := f"{self.token}-{len(self.names)}{self._suffix}")
        return name, self.folder.create(name, private=True)


@holding
def new_drafts(folder: Folder, suffix: str = TEMPORARY) -> Iterator[Drafts]:
    depth = fork_depth()
    with folder.locked_draft(CLAIM) as (name, claim):
        drafts = Drafts(folder, name.removesuffix(CLAIM), claim, suffix)
        try:
            yield drafts
        finally:
            for each in drafts.names if depth == fork_depth() else ():
                folder.discard(each)
