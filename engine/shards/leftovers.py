"""For erasing: what reshards and drops that were cut off have left behind."""

from collections.abc import Sequence

from keyrange.errors import CorruptionError
from keyrange.maintenance.verify import Problem, problem
from keyrange.meta.names import tenant_prefix
from keyrange.shards import histories, reshard, whereabouts
from keyrange.shards.home import Shards

RESHARDING = Problem("a reshard is under way, whose copies may hold deleted data", "")


def drop(home: Shards, prefixes: Sequence[bytes]) -> list[Problem]:
    """Drops tables that belong to no tenant any more. Returns what may remain of the tenants with these prefixes."""
    try:
        is_unfinished = home.map().target is not None
        if not is_unfinished and not whereabouts.unmarked_collections(home) and not histories.orphans(home):
            return []
        # Others hold the lock for a while, but a reshard holds it for long.
        with home.gates.without_reshard(wait=not is_unfinished) as alone:
            if not alone:
                return [RESHARDING]
            reshard.drop_leftovers(home)
            return _bookmarks(home, prefixes)
    except CorruptionError as error:
        return [problem(f"what dropped collections and reshards have left was not looked for: {error}", "")]


def _bookmarks(home: Shards, prefixes: Sequence[bytes]) -> list[Problem]:
    """The id that a reshard had reached tells where each record is, so it must stay even if its record has gone."""
    return [
        Problem(
            "tenant {!r}, collection {!r}: a reshard that was cut off has noted the ids that it had reached, which may "
            "be those of deleted records; run it again".format(*each.subject),
            "",
            *each.subject,
        )
        for each in reshard.spread_collections(home)
        if tenant_prefix(each.subject[0]).startswith(tuple(prefixes)) and each.spreading().target is not None
    ]
