"""Making one tenant's writers wait, while a load builds its indexes or the tenant moves. Reads go on.

A fence is a rule that names a lock file. If its holder dies, the first writer to get the lock takes it down.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

from keyrange.errors import Error
from keyrange.keyfile.locks import passing_lock
from keyrange.meta.names import TEMPORARY
from keyrange.tables.engine import Engine
from keyrange.tables.optimistic import TransactionScope, take_down_fence, transact_in, wait_at_fence


@contextmanager
def fenced(engine: Engine, starts: Mapping[bytes, tuple[bytes, ...]]) -> Iterator[str]:
    """`starts` has, by tenant prefix, what the keys of the tables to fence start with. Yields its name."""
    name = os.urandom(8).hex() + TEMPORARY

    def put_up(scope: TransactionScope) -> str | None:
        rules = scope.rules()
        if rules.fence is None:
            scope.set_rules(rules._replace(fence=name, fenced=starts[scope.prefix]))
        return rules.fence

    def take_down(prefix: bytes) -> None:
        # The work is done either way, and a fence without a holder stops nobody.
        with suppress(Error):
            take_down_fence(engine, prefix, name)

    with ExitStack() as held:
        if starts:
            held.enter_context(passing_lock(os.path.join(engine.folder, name)))
        # In order, so that two holders cannot wait for each other.
        for prefix in sorted(starts):
            while (other := transact_in(engine, prefix, put_up)) is not None:
                wait_at_fence(engine, prefix, other)
            held.callback(partial(take_down, prefix))
        yield name
