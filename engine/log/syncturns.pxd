"""Letting one thread of a process at a time sync the log, while the others wait for whichever sync covers their frames.

With a plain mutex, a thread whose frame had been synced would still queue behind the next sync to find that out.
"""

from keyrange.keyfile.bytes cimport u64
from keyrange.log.control cimport shared_load

cdef extern from "<pthread.h>" nogil:
    ctypedef struct pthread_mutex_t:
        pass
    ctypedef struct pthread_cond_t:
        pass
    int pthread_mutex_init(pthread_mutex_t* mutex, void* options)
    int pthread_mutex_lock(pthread_mutex_t* mutex)
    int pthread_mutex_unlock(pthread_mutex_t* mutex)
    int pthread_cond_init(pthread_cond_t* condition, void* options)
    int pthread_cond_wait(pthread_cond_t* condition, pthread_mutex_t* mutex)
    int pthread_cond_signal(pthread_cond_t* condition)
    int pthread_cond_broadcast(pthread_cond_t* condition)

# It is never destroyed, which frees nothing, and in a forked child could wait for threads that are not there.
ctypedef struct SyncTurns:
    pthread_mutex_t mutex
    # Threads wait at `ended[current]` if the sync under way covers them, and otherwise at the other. So each is woken
    # once, which matters: with many threads, the waking costs more than the disk does.
    pthread_cond_t ended[2]
    int current
    bint is_taken
    u64 covers  # The position up to which the sync under way makes the log durable.
    u64 taken  # How many turns have synced, or tried to. Only the thread whose turn it is adds to it.


cdef inline void init_turns(SyncTurns* turns) noexcept nogil:
    pthread_mutex_init(&turns.mutex, NULL)
    pthread_cond_init(&turns.ended[0], NULL)
    pthread_cond_init(&turns.ended[1], NULL)


cdef inline bint take_turn(SyncTurns* turns, const u64* synced, u64 end, const u64* covered) noexcept nogil:
    """Waits until `synced` has reached `end`, and returns False; or until it is the caller's turn to sync.

    `turns.covers` is then what `covered` was at that moment.
    """
    if shared_load(synced) >= end:
        return False
    pthread_mutex_lock(&turns.mutex)
    while turns.is_taken and shared_load(synced) < end:
        pthread_cond_wait(&turns.ended[turns.current ^ (end > turns.covers)], &turns.mutex)
    cdef bint is_due = not turns.is_taken and shared_load(synced) < end
    if is_due:
        turns.is_taken, turns.covers = True, shared_load(covered)
    elif not turns.is_taken:
        # This thread may have been woken to take the turn, and have been covered by another process's sync instead.
        pthread_cond_signal(&turns.ended[turns.current])
    pthread_mutex_unlock(&turns.mutex)
    return is_due


cdef inline void end_turn(SyncTurns* turns) noexcept nogil:
    """Wakes one thread to take the next turn, and all that this one has covered."""
    pthread_mutex_lock(&turns.mutex)
    cdef int ended = turns.current
    turns.is_taken, turns.current = False, ended ^ 1
    pthread_cond_signal(&turns.ended[turns.current])
    pthread_mutex_unlock(&turns.mutex)
    pthread_cond_broadcast(&turns.ended[ended])
