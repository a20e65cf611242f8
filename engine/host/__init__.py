"""Living inside someone else's process, which may fork, raise from a signal handler or run a finalizer at any line.

guards            What every lock and descriptor is held by, so that no exception can leave it held.
interrupts        Keeping signal handlers and finalizers out while the store is locked.
patience          Every wait for others and every retry, and when each gives up.
forks             Noticing a fork, whoever made it, and choosing a safe moment for it.
threads, listing  The threads that background work runs on, and showing them to the threading module.
watch             Waking an idle process when a word of shared memory moves.
computed          A cached attribute that takes no lock.
clock, tuning     A cheap coarse clock, and the intervals of all the above.
"""
