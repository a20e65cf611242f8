"""Bringing an internal operation to its end, however often its own tenant's writers get in between.

A long operation would lose to a steady trickle of short ones for ever. So one that keeps losing makes them wait.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from time import monotonic

from keyrange.errors import ConflictError, StorageError
from keyrange.host.guards import GuardStack, holding
from keyrange.host.patience import Retries, tidy_up
from keyrange.instance.engine import Engine
from keyrange.instance.leases import is_lease, lease_name
from keyrange.keyfile.fs import lacks_room
from keyrange.keyfile.locks import passing_lock
from keyrange.tables.table import Result
from keyrange.tables.transaction import TransactionScope, back_off, take_down_barrier, transact, wait_at_barrier

# An internal operation takes a lease on its tenant once it has lost this often, and for this long. A lease costs two
# commits, so a short operation is better off trying again.
LOSSES_BEFORE_LEASE, SECONDS_BEFORE_LEASE = 2, 0.1
# Writers wait at its first lease for this many times as long as its last attempt took, but at least this many seconds.
LEASE_FACTOR, SHORTEST_LEASE = 4, 0.05

Begin = Callable[[], TransactionScope]


def transact_to_the_end(begin: Begin, function: Callable[[TransactionScope], Result]) -> Result:
    """Runs `function` until it commits, or the store's patience ends."""
    started = monotonic()
    scope = begin()
    try:
        return scope.run(function)
    except ConflictError:
        pass
    return _after_losing(begin, function, scope, started)


def _after_losing(
    begin: Begin, function: Callable[[TransactionScope], Result], scope: TransactionScope, started: float
) -> Result:
    attempted, losses, leases, retries = started, 0, 0, Retries(scope.engine.folder.patience, "a write")
    lease: str | None = None
    with GuardStack() as held:
        while True:
            losses, now = losses + 1, monotonic()
            held.close()
            retries.count()
            back_off(losses)
            if losses >= LOSSES_BEFORE_LEASE and now - started >= SECONDS_BEFORE_LEASE:
                # A lease that did not help may have been too short.
                leases += 1
                seconds = max(SHORTEST_LEASE, LEASE_FACTOR * (now - attempted)) * leases
                lease = held.enter(_leased(begin, scope.engine, scope.prefix, seconds))
            attempted, scope = monotonic(), begin()
            scope.own_barrier = lease
            with suppress(ConflictError):
                return scope.run(function)


@holding
def _leased(begin: Begin, engine: Engine, prefix: bytes, seconds: float) -> Iterator[str | None]:
    """Makes the tenant's writers wait, each for `seconds` at most. Gives the barrier's name, or None without one."""
    name = lease_name(seconds)
    with GuardStack() as held:
        try:
            held.enter(passing_lock(engine.folder, name))
            standing = _put_up(begin, engine, prefix, name)
        except StorageError as error:
            if not lacks_room(error):
                raise
            standing = False  # The operation may be a delete, which needs to go through all the more.
        if standing:
            held.callback(lambda: tidy_up(lambda: take_down_barrier(engine, prefix, name)))
        yield name if standing else None


def _put_up(begin: Begin, engine: Engine, prefix: bytes, name: str) -> bool:
    """Returns False if a load or a move has the tenant's barrier. That may leave the operation's tables open."""

    def put_up(scope: TransactionScope) -> str | None:
        if scope.engine is not engine:
            return None  # The tenant has moved to another shard, where the next lease will be taken.
        if (rules := scope.rules()).barrier is None:
            scope.set_rules(rules._replace(barrier=name, barred=(prefix,)))
        return rules.barrier

    retries = Retries(engine.folder.patience, "making a tenant's writers wait")
    while (other := transact(begin, put_up)) is not None:
        if not is_lease(other):
            return False
        retries.count()
        wait_at_barrier(engine, prefix, other)
    return True
