"""The part of erasing that merging files cannot do: live rows that still hold something deleted, and kept files."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial

from keyrange.errors import CorruptionError, NotFoundError, StorageError
from keyrange.host.forks import Unforkable
from keyrange.instance.engine import Engine, Home
from keyrange.jobs.ledger import JOBS
from keyrange.keyfile.fs import Folder, lacks_room
from keyrange.log.logfiles import split_position
from keyrange.maintenance.health import located
from keyrange.maintenance.verify import Problem, problem
from keyrange.meta.names import HISTORY, ORIGINALS, collection_starts, prefix_of, subject_of
from keyrange.tables.live import LiveScope
from keyrange.tending.rounds import scope_for, tended_among


def erase_leftovers(home: Home, uploads: Folder, engine: Engine, prefixes: Sequence[bytes]) -> list[Problem]:
    """Deletes expired rows, and what columns, jobs and dictionaries keep of deleted data, for one engine's tenants.

    Histories are left to their own age, unless `prefixes` are one tenant's. `uploads` has the locks of uploads. Returns
    where damage or a full disk has kept it from that.
    """
    problems = []
    try:
        tasks = list(_tasks(home, uploads, engine, prefixes))
    except CorruptionError as error:
        return located(engine, [problem(f"dropped columns and jobs' reports were not looked at: {error}", "")])
    for key, erase in tasks:
        try:
            with suppress(NotFoundError):  # It has been dropped meanwhile.
                erase()
        except (CorruptionError, StorageError) as error:
            if isinstance(error, StorageError) and not lacks_room(error):
                raise
            problems.append(problem(f"{subject_of(key)} may still hold deleted data: {error}", "", key))
    return located(engine, problems)


def _tasks(
    home: Home, uploads: Folder, engine: Engine, prefixes: Sequence[bytes]
) -> Iterator[tuple[bytes, Callable[[], None]]]:
    keys, tended = set[bytes](), set[bytes]()
    for prefix in prefixes:
        fileset, position, _pin = engine.follower.pinned(prefix)
        keys |= fileset.table_keys(prefix, split_position(position)[1])
        tended |= tended_among(fileset, position, prefix)
    starts, ledgers = collection_starts(keys), sorted(key for key in keys if key == prefix_of(key) + JOBS)
    if starts or ledgers:
        with Unforkable():
            from keyrange.indexing import purging
            from keyrange.jobs import erasing

    scope_of = partial(scope_for, home, engine)
    yield from ((start, partial(purging.erase_leftovers, scope_of(start), start)) for start in starts)
    yield from ((key, partial(erasing.erase_leftovers, scope_of(key), uploads)) for key in ledgers)
    yield from ((key, partial(_tend, scope_of(key), key)) for key in sorted(tended & keys))
    # Last, since the others delete rows that a history tells of.
    for key in (prefix + HISTORY for prefix in prefixes if prefix and prefix + HISTORY in keys):
        with Unforkable():
            from keyrange.changes.retention import erase_deleted

        yield key, partial(erase_deleted, scope_of(key))


def _tend(scope: LiveScope, key: bytes) -> None:
    with Unforkable():
        from keyrange.tending.chores import chore_for

    if (identity := scope.snapshot().identity(key)) is not None:
        for _ in chore_for(scope, key, identity, is_asked=True):
            pass


def kept_by_repairs(store: Folder, engines: list[Engine]) -> list[Problem]:
    """Nothing can be erased from damaged files, nor even told to be absent from them. So each folder is reported."""
    folders = {"": store} | {engine.subfolder: engine.folder for engine in engines}
    kept = (os.path.join(part, name) for part, each in folders.items() for name in each.names())
    return [
        Problem(
            f"{path} has what a repair set aside, which may hold deleted data of any tenant; "
            "delete that folder once you no longer need it",
            path,
        )
        for path in sorted(kept)
        if os.path.basename(path).startswith(ORIGINALS)
    ]
