"""Two mistakes with `transact` that it refuses.

deferred  A function that would do its work after the commit.
nesting   A write in a second transaction, which each retry would commit again.
"""
