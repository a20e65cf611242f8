"""Write barriers, which make one tenant's writers wait while a load ends or the tenant moves. Reads go on.

A barrier is a rule of the tenant that names a lock file, and writers wait for that lock. If its holder dies, the first
writer to get the lock takes the barrier down.
"""

from collections.abc import Iterator, Mapping
from functools import partial

from keyrange.errors import UnavailableError
from keyrange.host.guards import GuardStack, holding
from keyrange.host.patience import Retries, tidy_up
from keyrange.instance.engine import Engine
from keyrange.instance.leases import PULSE, pulsing
from keyrange.keyfile.fs import temporary_name
from keyrange.keyfile.locks import passing_lock
from keyrange.tables.transaction import TransactionScope, take_down_barrier, transact_in, wait_at_barrier


@holding
def barred(engine: Engine, starts: Mapping[bytes, tuple[bytes, ...]], *, revocable: bool = False) -> Iterator[str]:
    """Holds a write barrier for the length of a `with` block, and yields the barrier's name.

    `starts` maps each tenant's prefix to the starts of the keys of the tables to bar. Writers take a
    `revocable` barrier down if this process is stopped, so the caller must commit only if it still stands.
    """
    name, stuck = PULSE * revocable + temporary_name(), False

    def put_up(scope: TransactionScope) -> str | None:
        rules = scope.rules()
        if rules.barrier is None:
            scope.set_rules(rules._replace(barrier=name, barred=starts[scope.prefix]))
        return rules.barrier

    def take_down(prefix: bytes) -> None:
        nonlocal stuck
        # A barrier whose lock is free stops nobody, so it may be left standing. After one failure to take it down, the
        # other tenants are not tried, which would only repeat the wait.
        stuck = stuck or not tidy_up(partial(take_down_barrier, engine, prefix, name))

    with GuardStack() as held:
        if starts:
            held.enter(passing_lock(engine.folder, name))
            if revocable:
                held.enter(pulsing(engine.folder, engine.control, name))
        with GuardStack() as standing:
            try:
                # In order, so that two holders cannot wait for each other.
                for prefix in sorted(starts):
                    retries = Retries(engine.folder.patience, "making a tenant's writers wait")
                    while (other := transact_in(engine, prefix, put_up)) is not None:
                        retries.count()
                        wait_at_barrier(engine, prefix, other)
                    standing.callback(partial(take_down, prefix))
                yield name
            except UnavailableError:
                # Leave the barriers standing: taking them down would wait again for the process that just timed out.
                standing.dismiss()
                raise


def bar_whole_tenant(engine: Engine, prefix: bytes, name: str) -> None:
    """Widens the barrier `name`, which the caller holds, to all of the tenant's tables."""

    def widen(scope: TransactionScope) -> None:
        scope.own_barrier = name
        if (rules := scope.rules()).barrier == name:
            scope.set_rules(rules._replace(barred=(prefix,)))

    transact_in(engine, prefix, widen)
