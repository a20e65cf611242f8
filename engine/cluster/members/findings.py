"""What comparing digests has shown about one replica. It is kept in the shard's folder, and so goes when that does."""

import json
from collections.abc import Mapping, Sequence
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

from keyrange.cluster.members.marks import TenantSlice
from keyrange.host.guards import Closing
from keyrange.keyfile.fs import TEMPORARY, Folder
from keyrange.meta.names import tenant_name

FILE = "differences.json"
NAMES_SHOWN = 10


class Ballot(NamedTuple):
    """A replica's digests of one slice, by the tenant's prefix; and whether it has been outvoted itself."""

    digests: Mapping[bytes, bytes]
    is_outvoted: bool = False


class CopyFindings(NamedTuple):
    """The prefixes of the tenants in which two other replicas have `outvoted` this one; and of those that are
    `disputed`, since another replica differs and none agrees.
    """

    outvoted: frozenset[bytes] = frozenset()
    disputed: frozenset[bytes] = frozenset()

    @property
    def is_outvoted(self) -> bool:
        return bool(self.outvoted)

    def tenants(self) -> list[str]:
        """The first few."""
        return sorted(set(map(tenant_name, self.outvoted | self.disputed)))[:NAMES_SHOWN]

    def objection(self, folder: str) -> str | None:
        if not self.outvoted:
            return None
        return (
            f"differs from the other copies in tenant {', '.join(map(repr, self.tenants()))}, and answers nobody; "
            f"stop the node, remove {folder}, and start it again"
        )

    def after(self, part: TenantSlice, own: Mapping[bytes, bytes], others: Sequence[Ballot]) -> "CopyFindings":
        """With what is known of one slice brought up to date."""
        if not others:
            return self
        prefixes = set(own).union(*(ballot.digests for ballot in others))
        alone = {each for each in prefixes if all(ballot.digests.get(each) != own.get(each) for ballot in others)}
        # A majority must agree in everything and be trusted itself. Otherwise all the replicas could fall silent, each
        # for another tenant.
        trusted = [ballot.digests for ballot in others if not ballot.is_outvoted]
        has_majority = any(first == second for first, second in combinations(trusted, 2))
        outvoted = {each for each in self.outvoted if each in alone or not part.holds(each)}
        disputed = {each for each in self.disputed if not part.holds(each)}
        if trusted:
            (outvoted if has_majority else disputed).update(alone)
        return CopyFindings(frozenset(outvoted), frozenset(disputed - outvoted))

    @classmethod
    def read(cls, folder: str | Path) -> "CopyFindings":
        """A file that cannot be read counts as none, since a replica that starts is compared anew."""
        try:
            stored = json.loads(Path(folder, FILE).read_bytes())
            return cls(*(frozenset(map(bytes.fromhex, stored[field])) for field in cls._fields))
        except (OSError, ValueError, KeyError, TypeError):
            return cls()

    def write(self, folder: str) -> None:
        if not any(self):
            Path(folder, FILE).unlink(missing_ok=True)
            return
        stored = {field: sorted(each.hex() for each in prefixes) for field, prefixes in self._asdict().items()}
        Path(folder, FILE + TEMPORARY).unlink(missing_ok=True)
        with Closing(Folder(folder)) as opened:
            opened.write_file(FILE + TEMPORARY, json.dumps(stored).encode())
            opened.rename(FILE + TEMPORARY, FILE)
            opened.sync()
