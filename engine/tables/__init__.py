"""Table, and the scopes that a handle can belong to: a tenant as it is now, a snapshot or a transaction.

A handle does the usual get or put by itself, and asks its scope for anything else.

abstract, atomic               Every method of a table, for all kinds of store; and how one that reads and writes is
                               described.
table, handle                  The local Table, and its compiled fast methods.
scope, directory               What the three scopes have in common.
live, snapshot, transaction    The scopes themselves.
livecore                       The compiled half of the first, with the handles that it keeps by name.
snapshotcore, transactioncore  The compiled halves of the other two.
loading                        Bulk loads, which go past the log.
rules, barrier                 What a tenant's writes must get past; and making them wait, during a load or a move.
accounts                       What a tenant with a quota holds, and refusing a write that is still being built.
contention                     Making them wait for an operation that keeps losing to them, too.
counters                       Counters that many writers add to without conflicts.
nesting, deferred              Two mistakes with `transact` that it refuses.
"""
