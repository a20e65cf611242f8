"""Waking an idle process when a word of shared memory moves.

One thread looks at all the watched words a few times a second. It never takes the GIL, so it costs next to nothing and
cannot hang a child that is forked in C. It is stopped for each fork, and then started again on both sides.
"""

cimport cython
from cpython.ref cimport PyObject
from posix.time cimport CLOCK_MONOTONIC, CLOCK_REALTIME, clock_gettime, timespec

from keyrange.host cimport forks
from keyrange.host.threads cimport call_on_new_thread, pthread_join, pthread_t, start_thread
from keyrange.host.tuning cimport LOOKS_PER_SECOND, URGENT_LOOKS_PER_SECOND

import os
from weakref import ref

cdef extern from * nogil:
    """
    #include <pthread.h>
    /* `steering` is held to start or stop the thread, `listing` to touch the list or the state of the thread. */
    static pthread_mutex_t steering = PTHREAD_MUTEX_INITIALIZER, listing = PTHREAD_MUTEX_INITIALIZER;
    static pthread_cond_t told_to_stop = PTHREAD_COND_INITIALIZER;
    #define word_of(watched) __atomic_load_n((watched)->word, __ATOMIC_ACQUIRE)
    """
    ctypedef struct pthread_mutex_t:
        pass
    ctypedef struct pthread_cond_t:
        pass
    pthread_mutex_t steering, listing
    pthread_cond_t told_to_stop
    uint64_t word_of(Watched* watched)
    int pthread_mutex_lock(pthread_mutex_t* mutex)
    int pthread_mutex_unlock(pthread_mutex_t* mutex)
    int pthread_cond_signal(pthread_cond_t* condition)
    int pthread_cond_timedwait(pthread_cond_t* condition, pthread_mutex_t* mutex, const timespec* until)
    int pthread_atfork(void (*before)() noexcept nogil, void (*parent)() noexcept nogil, void (*child)() noexcept nogil)

cdef long long SECOND = 1_000_000_000, INTERVAL = SECOND // LOOKS_PER_SECOND
cdef long long URGENT_INTERVAL = SECOND // URGENT_LOOKS_PER_SECOND

cdef Watched* first = NULL  # The head of the list of watched words.
cdef pthread_t thread
# Whether the looking thread is to run, and whether a thread for the callbacks is under way.
cdef bint running = False, calling_back = False
# Whether this is a forked child that has not called `resume_watching`.
cdef bint resting = False
# When the next look is due, in nanoseconds of the monotonic clock. It outlasts the thread, so that a process that forks
# often still gets to look.
cdef long long next_look = 0
# A weak reference to each Watch, by its address.
cdef dict watches = {}


@cython.final
cdef class Watch:
    """Calls back, on a background thread, at each look that finds the word other than `handled`. It ends when freed."""

    @property
    def word(self):
        return word_of(&self.watched)

    @property
    def handled(self):
        return self.watched.handled

    @handled.setter
    def handled(self, uint64_t value):
        self.watched.handled = value

    def rest_in_children(self):
        self.watched.rests_in_children = True

    def hurry(self):
        """Has the word looked at far more often, in this process alone."""
        global next_look
        pthread_mutex_lock(&listing)
        self.watched.is_urgent = True
        if next_look > nanoseconds(CLOCK_MONOTONIC) + URGENT_INTERVAL:
            next_look = nanoseconds(CLOCK_MONOTONIC) + URGENT_INTERVAL
            pthread_cond_signal(&told_to_stop)
        pthread_mutex_unlock(&listing)

    def postpone(self, double seconds):
        """Makes no callback for that long."""
        self.watched.not_before = nanoseconds(CLOCK_MONOTONIC) + <long long>(seconds * SECOND)

    def close(self):
        self.unlist()

    def __del__(self):
        self.unlist()

    cdef void unlist(self) noexcept:
        cdef Watched** link = &first
        pthread_mutex_lock(&listing)
        while link[0] != NULL and link[0] != &self.watched:
            link = &link[0].next
        if link[0] != NULL:
            link[0] = self.watched.next
        pthread_mutex_unlock(&listing)
        watches.pop(id(self), None)
        steer()


cdef Watch watch(const uint64_t* word, object memory, object callback):
    """Starts watching `word`, which `memory` keeps mapped."""
    global first
    cdef Watch made = Watch.__new__(Watch)
    made.memory, made.callback = memory, callback
    watches[id(made)] = ref(made)
    pthread_mutex_lock(&listing)
    made.watched = Watched(word, 0, 0, False, False, first)
    first = &made.watched
    pthread_mutex_unlock(&listing)
    steer()
    return made


def _call_back():
    global calling_back
    cdef Watch each
    try:
        for reference in list(watches.values()):
            each = reference()
            if each is not None and is_due(&each.watched):
                each.callback()
    finally:
        calling_back = False


cdef object call_back = _call_back


cdef long long nanoseconds(int clock) noexcept nogil:
    cdef timespec now
    clock_gettime(clock, &now)
    return now.tv_sec * SECOND + now.tv_nsec


cdef bint is_due(Watched* watched) noexcept nogil:
    return word_of(watched) != watched.handled and nanoseconds(CLOCK_MONOTONIC) >= watched.not_before


cdef void look() noexcept nogil:
    """Starts a thread for the callbacks if one is due, unless one is under way."""
    global calling_back
    cdef Watched* watched = first
    while watched != NULL and not is_due(watched):
        watched = watched.next
    if watched != NULL and not calling_back:
        calling_back = True
        if not call_on_new_thread(<PyObject*>call_back, False):
            calling_back = False


cdef long long interval() noexcept nogil:
    cdef Watched* watched = first
    while watched != NULL and not watched.is_urgent:
        watched = watched.next
    return INTERVAL if watched == NULL else URGENT_INTERVAL


cdef void* keep_looking(void* unused) noexcept nogil:
    global next_look
    cdef long long left, end
    cdef timespec until
    pthread_mutex_lock(&listing)
    while running:
        left = next_look - nanoseconds(CLOCK_MONOTONIC)
        if left > 0:
            end = nanoseconds(CLOCK_REALTIME) + left
            until.tv_sec, until.tv_nsec = end // SECOND, end % SECOND
            pthread_cond_timedwait(&told_to_stop, &listing, &until)
        else:
            next_look += interval() - left
            look()
    pthread_mutex_unlock(&listing)
    return NULL


cdef void set_running(bint wanted) noexcept nogil:
    """Starts the looking thread, or stops and joins it. The caller holds `steering`."""
    global running
    if wanted == running:
        return
    pthread_mutex_lock(&listing)
    running = wanted and start_thread(&thread, keep_looking, NULL) == 0
    pthread_cond_signal(&told_to_stop)
    pthread_mutex_unlock(&listing)
    if not wanted:
        pthread_join(thread, NULL)


cdef void steer() noexcept nogil:
    """Has the thread run if and only if there is something to watch."""
    pthread_mutex_lock(&steering)
    pthread_mutex_lock(&listing)
    cdef Watched* watched = first
    while watched != NULL and resting and watched.rests_in_children:
        watched = watched.next
    pthread_mutex_unlock(&listing)
    set_running(watched != NULL)
    pthread_mutex_unlock(&steering)


def resume_watching():
    """For a forked child that has turned out to use a store."""
    global resting
    if resting:
        resting = False
        steer()


cdef void before_fork() noexcept nogil:
    # This comes first, since it may give up the GIL to a thread that then needs the mutexes below.
    forks.before_fork()
    pthread_mutex_lock(&steering)
    set_running(False)
    pthread_mutex_lock(&listing)


cdef void after_fork() noexcept nogil:
    pthread_mutex_unlock(&listing)
    pthread_mutex_unlock(&steering)
    # Under os.fork the restart is left to `_after_python_fork`, since Python warns of any thread that it sees, and
    # drops those that it finds in the interpreter.
    if not forks.is_forking_in_python():
        steer()


cdef void in_child() noexcept nogil:
    global calling_back, next_look, resting
    resting = True
    cdef Watched* watched = first
    while watched != NULL:
        watched.is_urgent, watched = False, watched.next
    # The child's first look is delayed: the host may yet have to mend the interpreter, or be about to exec.
    calling_back, next_look = False, nanoseconds(CLOCK_MONOTONIC) + INTERVAL
    after_fork()


def _after_python_fork():
    steer()


if pthread_atfork(before_fork, after_fork, in_child):
    raise MemoryError
os.register_at_fork(after_in_parent=_after_python_fork, after_in_child=_after_python_fork)
