"""Giving tables ids under which their handles go on working, while their earlier rows no longer count."""

import secrets
from collections.abc import Iterable

from keyrange.instance.engine import Engine
from keyrange.instance.fileset import tenant_tag
from keyrange.log.logreader import EVERYTHING
from keyrange.meta.rows import MOVE_BITS, Identity

LOW_BITS = (1 << MOVE_BITS) - 1


def renumbered(identity: Identity, low_bits: int) -> Identity:
    return identity._replace(id=identity.id & ~LOW_BITS | low_bits)


def unused_low_bits(engine: Engine, prefix: bytes, current: Iterable[Identity]) -> int:
    """Low bits for a tenant's table ids, unlike those of `current` and any that the tenant has had on `engine`.

    Rows left there from before would otherwise be taken for the tables' own.
    """
    fileset, _, _pin = engine.follower.pinned(prefix)
    generation = fileset.generation
    files = [*map(generation.file, generation.files_in(generation.manifest.under(prefix)))]
    files += (file for loaded in fileset.loads.values() for file in loaded)
    listed = [entry.detail for file in files for entry in file.entries(prefix)]
    listed += (each for log in fileset.logs for each in log.directory_changes(tenant_tag(prefix), EVERYTHING).values())
    used = {each.id & LOW_BITS for each in (*current, *map(Identity.decode, filter(None, listed)))}
    start = secrets.randbits(MOVE_BITS)
    # This tries one more candidate than there are values in use, so one must be free.
    return next(low for step in range(len(used) + 1) if (low := (start + 2 * step) & LOW_BITS | 1) not in used)
