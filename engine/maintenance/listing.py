"""Working out which tables a damaged store has, from its files and from the logs around their gaps.

A lost frame may have created a table, which later writes then show. It may also have dropped one, which nothing shows.
For a table of rows that is reported. But an access key is a table too, and one that may have been revoked is left out.
"""

from collections.abc import Iterator

from keyrange.instance.fileset import tenant_tag
from keyrange.jobs.ledger import JOBS
from keyrange.layers.logindex import LogIndex
from keyrange.log.logreader import EVERYTHING
from keyrange.maintenance.logremains import Gap, Stage
from keyrange.maintenance.losses import Losses, is_derived
from keyrange.maintenance.verify import Problem
from keyrange.meta.names import CATALOG, SPREAD, STATE, is_hidden, is_system, prefix_of, subject_of, tenant_name
from keyrange.meta.rows import KEY_TYPES, VALUE_TYPES, Identity
from keyrange.tenancy.access import is_key, key_id
from keyrange.tenancy.analytics import ANALYTICS


def _recovered(key: bytes, table_id: int) -> Identity:
    """The identity of a table whose creation is lost. The types of the engine's own tables follow from their names."""
    name, packed = key.removeprefix(prefix_of(key)), VALUE_TYPES.index("msgpack")
    if name == JOBS:
        return Identity(table_id, KEY_TYPES.index("str"), packed)
    return Identity(table_id, 0, packed if name == ANALYTICS or name.startswith(SPREAD) else 0)


class Listing:
    """`tables` are those that the store has after all `stages`, if it began with those `in_files`."""

    def __init__(self, in_files: dict[bytes, Identity], stages: list[Stage], losses: Losses) -> None:
        self.tables, self._losses = dict(in_files), losses
        # The (id, key) of every table that is known to have been there at some time.
        self._known = {(identity.id, key) for key, identity in in_files.items()}
        self._doubtful_keys = set(filter(is_key, in_files)) if losses.drops_unknown else set()
        self._unlisted_gap = losses.drops_unknown
        self._prefixes = {tenant_tag(prefix_of(key)): prefix_of(key) for key in _all_keys(in_files, stages)}
        for stage in stages:
            if isinstance(stage, Gap):
                self._pass_gap(stage)
            elif isinstance(stage, LogIndex):
                self._pass_writes(stage)
            else:
                self._apply({entry.name: entry.detail for file in stage for entry in file.entries()})
        for key in sorted(self._doubtful_keys.intersection(self.tables)):
            del self.tables[key]
            losses.lose(disabled_key(key), CATALOG, key)

    def _apply(self, changes: dict[bytes, bytes]) -> None:
        for key, detail in changes.items():
            if detail:
                self.tables[key] = Identity.decode(detail)
                self._known.add((self.tables[key].id, key))
            else:
                self.tables.pop(key, None)

    def _pass_writes(self, writes: LogIndex) -> None:
        changes = writes.directory_changes(None, EVERYTHING)
        self._apply(changes)
        for _, table_id, key in sorted(writes.tables()) if self._unlisted_gap else ():
            if key and key not in changes and (table_id, key) not in self._known and not is_key(key):
                self._known.add((table_id, key))
                self.tables[key] = _recovered(key, table_id)
                if not is_hidden(key):
                    message = f"{subject_of(key)}: its types are lost, so its keys and values now read as bytes"
                    self._losses.lose(message, CATALOG, key)

    def _pass_gap(self, gap: Gap) -> None:
        writes = f"{gap.log}: {gap.what}"
        prefix = self._prefixes.get(gap.tag or 0)
        # The sections are from damaged bytes. They are believed only if each names a table that is there.
        if gap.tag is not None and self._known.issuperset(gap.sections):
            for key in _one_for_each_collection([key for _, key in gap.sections]):
                self._losses.lose(f"{writes}, to {subject_of(key)}", gap.log, key)
            self._losses.damaged.add(gap.log)
            return
        self._unlisted_gap = True
        self._doubtful_keys.update(
            key for key in filter(is_key, self.tables) if gap.tag in (None, tenant_tag(prefix_of(key)))
        )
        if prefix is None:
            whose = "of any tenant" if gap.tag is None else "of a tenant of which nothing is left"
            tenant = None
        else:
            tenant = tenant_name(prefix)
            whose = f"of tenant {tenant!r}"
        effects = "they may have created or dropped tables and collections, or changed settings"
        self._losses.add(Problem(f"{writes}, {whose}; {effects}", gap.log, tenant))


def disabled_key(key: bytes) -> str:
    return (
        f"tenant {tenant_name(prefix_of(key))!r}: the access key {key_id(key)} has been revoked, since an earlier "
        "revocation of it may have been lost; if it was in use, create a new one"
    )


def _all_keys(in_files: dict[bytes, Identity], stages: list[Stage]) -> Iterator[bytes]:
    yield from in_files
    for stage in stages:
        if isinstance(stage, Gap):
            yield from (key for _, key in stage.sections if key)
        elif isinstance(stage, LogIndex):
            yield from stage.directory_changes(None, EVERYTHING)
            yield from (key for _, _, key in stage.tables() if key)
        else:
            yield from (entry.name for file in stage for entry in file.entries())


def _one_for_each_collection(keys: list[bytes]) -> list[bytes]:
    """Of the tables that one frame wrote to, those worth naming. A write of records also counts in the state."""
    own = [key for key in dict.fromkeys(keys) if not is_derived(key)]
    starts = {key.rpartition(STATE[:1])[0] for key in own if not is_system(key) and not key.endswith(STATE)}
    return [key for key in own if not (key.endswith(STATE) and key.removesuffix(STATE) in starts)]
