"""Table, and the scopes that a handle can belong to: a tenant as it is now, a snapshot or a transaction.

A handle does the usual get or put by itself, and asks its scope for anything else.

abstract, atomic               Every method of a table, for all kinds of store; and how one that reads and writes is
                               described.
arguments                      The types and options of a table, and what else its methods take.
appending                      The keys that `append` gives out.
table, handle                  The local Table, and its compiled fast methods.
scope, directory               What the three scopes have in common.
live, snapshot, transaction    The scopes themselves.
livecore                       The compiled half of the first, with the handles that it keeps by name.
snapshotcore, transactioncore  The compiled halves of the other two.
rules                          What a tenant's writes must get past.
accounts                       What a tenant with a quota holds, and refusing a write that is still being built.
contention                     Making its writers wait for an operation that keeps losing to them.
counters                       Counters that many writers add to without conflicts.
training                       Making a compressed table's dictionary.
tuning                         The thresholds of the compiled modules.

finishing/ has what a commit does for compression and history, loads/ the bulk loads, and misuse/ two checks.
"""
