"""Reading a table through its layers: a memtable for each log that is not flushed, and then its extents.

Nothing here takes a lock. A read passes down this list:

finder           Finding a table's identity and layers among the logs and files of a file set.
dependents       The handles that have done so, which must let go when the files are replaced.
binding          What a handle knows of its table at one position. A read uses one binding from start to end.
layer            Looking a key up, and counting, through a list of layers; and the layer that is an extent.
parts            The layer of a large table, which has other extents for each interval of keys.
scan             Iterating over the same.
deadspans        Leaping over runs of deleted rows, for scans and for searches.
expired          Counting and finding the rows that have expired and are yet to be deleted.
loggedtable      The layer that is a memtable, as of any position in its log.
rangedeletes     A memtable's range deletes as masks.
logindex         All the memtables of one log. It replays a tenant's frames only when that tenant is read.
memtable, order  One table's operations in one log: hashed by key, and sorted once a scan needs it.
rowlist          A copy of that order, for work that gives up the GIL.
tuning           Their thresholds.
"""
