"""One opening of one store's folder, and the work that it does in the background.

engine              Puts the parts below together. Everything above reads through its follower and writes through its
                    `commit`.
committing          Seeing a batch into the log when the journal refuses it at first.
validation          Whether what a transaction read still stands.
comparison          Telling that from the rows, when the logs that would show it have gone.
leases              Waiting at a write barrier that may be taken down once its time is over.
settings, creation  The arguments of `open`, and telling or making a store's folder.
membership          Joining the other processes that have the store open, and so finding the control page.
follower, fileset   Keeping up with that page; and the files and logs that it led to, mapped.
stored, loads       A table's layers in those files, and in the files of loads that are not published yet.
upkeep              When to flush and merge.
rounds              What a process does for that without being called.
pacing              Slowing writers that have run too far ahead, and refusing puts on a full disk.
flush               Turning sealed logs into segments.
failures            What has gone wrong in the background.
background          The threads that upkeep and jobs run on.
enforcement         The hook through which tenancy/ is asked about quotas.
leeway              Not asking it about writes that are sure to be within a quota.
"""
