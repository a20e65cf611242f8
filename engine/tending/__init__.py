"""The work that tables with a ttl, compressed tables and histories need done without a call.

It is done by ordinary writes, in small transactions that conflict with nobody's. Flushing and merging then give the
room back, as for any delete, and need to know of neither clocks nor dictionaries.

rounds         Finding those tables, and giving each its turn in the background.
finding        The compiled search for them, in trailers and logs.
chores         What one table needs, as a series of short steps. `reclaim` and `compact` take them all at once.
sweeping       Deleting expired rows.
recompressing  Training a table anew, and rewriting its rows with the new dictionary.
"""
