"""Making one tenant's writers wait, while a load builds its indexes or the tenant moves. Reads go on.

A barrier is a rule that names a lock file. If its holder dies, the first writer to get the lock takes it down.
"""

from collections.abc import Iterator, Mapping
from functools import partial

from keyrange.errors import UnavailableError
from keyrange.host.guards import GuardStack, holding
from keyrange.host.patience import Retries, tidy_up
from keyrange.instance.engine import Engine
from keyrange.keyfile.fs import temporary_name
from keyrange.keyfile.locks import passing_lock
from keyrange.tables.transaction import TransactionScope, take_down_barrier, transact_in, wait_at_barrier


@holding
def barred(engine: Engine, starts: Mapping[bytes, tuple[bytes, ...]]) -> Iterator[str]:
    """`starts` has, by tenant prefix, what the keys of the tables to bar start with. Yields its name."""
    name, stuck = temporary_name(), False

    def put_up(scope: TransactionScope) -> str | None:
        rules = scope.rules()
        if rules.barrier is None:
            scope.set_rules(rules._replace(barrier=name, barred=starts[scope.prefix]))
        return rules.barrier

    def take_down(prefix: bytes) -> None:
        nonlocal stuck
        # The work is done either way, and a barrier without a holder stops nobody. So one wait in vain is enough.
        stuck = stuck or not tidy_up(partial(take_down_barrier, engine, prefix, name))

    with GuardStack() as held:
        if starts:
            held.enter(passing_lock(engine.folder, name))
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
                # Taking them down would wait for the same stopped process all over again.
                standing.dismiss()
                raise


def bar_whole_tenant(engine: Engine, prefix: bytes, name: str) -> None:
    """Widens the caller's own barrier."""

    def widen(scope: TransactionScope) -> None:
        scope.own_barrier = name
        if (rules := scope.rules()).barrier == name:
            scope.set_rules(rules._replace(barred=(prefix,)))

    transact_in(engine, prefix, widen)
