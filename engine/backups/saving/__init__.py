"""Making a point.

save      The steps of one save, and whether this store may save to this location.
source    What a save needs of a store. The next two provide that.
local     For a plain or a sharded store.
cluster   For a cluster, whose replicas make the objects.
capture   Holding on to all of a store's parts as they are at one moment.
parts     What one part has and the last point lacks, and the damage in it.
files     Sending the files that the location lacks.
logs      Sending what the logs have gained.
checking  Verifying a file's ranges on the way out.
sender    Writing one point's objects, several at a time, and counting their bytes.
reuse     Which of the last point's objects are still to be relied on.
"""
