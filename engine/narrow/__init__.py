"""The handles of narrow access keys: those that are only for searching, or for some collections or columns.

Each wraps an ordinary handle and passes on only what it names, so whatever is added to those is refused here at first.
Hidden columns are left out further down, by records/abridging.py. A key's expiry is held by its scope.

tenant   The tenant, which has only collections and their jobs.
backend  What stands behind a collection of a key for searching, or for some columns.
"""
