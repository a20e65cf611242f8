"""The write-ahead log that all processes append to, and the control page that says how far it goes.

A write passes down this list:

batch, frame          Building one atomic frame in memory, and its bytes.
journal               Lock, check, append or switch logs, and unlock in one call; then make the frame visible.
logwriter             The slow path: whatever made the journal refuse, such as a full log or a writer that died.
draft                 The next log before it has a name, with the large batch or load's marker that it may start with.
syncing, syncturns    Making the newest logs durable, outside the write lock; and sharing a sync between threads.
writelock, mutex      The write lock: one process's hold on it, and the word that it is.
readset               Checking what a transaction read against the frames since.
control, controlfile  The control page, and whether it is kept in its file or in shared memory.
logfiles, logreader   Making and mapping a log's file, and finding its frames.
logfolder             Listing, naming and opening logs without the GIL.
watches               Waking an idle process when the control page moves.
recovery              Finding where the log ends after a crash.
tuning                Thresholds of the compiled code.

docs/architecture.md says how the tail, synced and committed positions relate.
"""
