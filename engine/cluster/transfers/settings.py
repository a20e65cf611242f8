"""A tenant's quota, access keys and analytics, which no export has. Local stores and replicas keep them alike."""

from collections.abc import Iterable, Iterator
from typing import Any

from keyrange.checks import from_later_release
from keyrange.meta.rows import MOVE_BITS, Identity
from keyrange.tables.rules import RULES, Rules
from keyrange.tables.snapshot import SnapshotScope
from keyrange.tables.transaction import TransactionScope
from keyrange.tenancy.access import KEY
from keyrange.tenancy.analytics import ANALYTICS


def _is_copied_whole(name: bytes) -> bool:
    return name.startswith(KEY) or name == ANALYTICS


def settings_of(now: SnapshotScope) -> Iterator[list[Any]]:
    """A [name, contents] for each of the hidden tables. A cluster keeps no history, so that rule is left out."""
    rules = now.rules()
    if (kept := Rules(rules.quota, rules.analytics, requests=rules.requests)) != Rules():
        yield [RULES, kept.encode()]
    for key in sorted(now.table_keys()):
        if _is_copied_whole(name := key.removeprefix(now.prefix)) and (identity := now.identity(key)) is not None:
            yield [name, [identity.keys, identity.values, list(map(list, now.open_raw(key, identity).scan()))]]


def put_settings(scope: TransactionScope, settings: Iterable[list[Any]], new_id: int) -> None:
    """`new_id` is the first of the ids that the tables get."""
    for number, (name, contents) in enumerate(settings):
        if name == RULES:
            scope.set_rules(Rules.decode(contents))
        elif _is_copied_whole(name):
            keys, values, rows = contents
            key, identity = scope.prefix + name, Identity(new_id ^ number << MOVE_BITS, keys, values)
            if scope.identity(key) is not None:
                scope.drop([key])
            scope.open_raw(key, scope.list_new(key, identity)).put_many(rows)
        else:
            raise from_later_release(f"the setting {name!r}")
