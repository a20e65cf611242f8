"""Surviving forks: those made by os.fork, and those made in C, as by uWSGI, which run none of Python's hooks.

Nothing is mended in the child but descriptors. Whatever belongs to one process is stamped with `depth`, and is made
anew when it is next needed.

A fork in C leaves the GIL as it was. If one of our threads held it or was waiting for it, the child hangs. So such a
fork waits until all our threads are parked in native code.
"""

from keyrange.host.tuning cimport MOST_DESCRIPTORS, MOST_NAPS, NAP_SECONDS
cimport cython
from posix.time cimport nanosleep, timespec
from posix.unistd cimport close

import os

cdef extern from * nogil:
    """
    #include <pthread.h>
    #define count_add(counter, step) __atomic_add_fetch(counter, step, __ATOMIC_SEQ_CST)
    #define count_of(counter) __atomic_load_n(counter, __ATOMIC_SEQ_CST)
    /* Whether the calling thread is counted in `in_python`, is counted in `forking`, and is inside os.fork. */
    static __thread int counted_here, forking_here, python_forks_here;
    /* The calling thread's share of `unsplittable`. */
    static __thread int unsplittable_here;
    """
    int count_add(int* counter, int step)
    int count_of(int* counter)
    int counted_here, forking_here, python_forks_here, unsplittable_here
    void* _PyThreadState_UncheckedGet()
    void* PyGILState_GetThisThreadState()
    int pthread_atfork(void (*before)() noexcept nogil, void (*parent)() noexcept nogil, void (*child)() noexcept nogil)
    void* PyEval_SaveThread()
    void PyEval_RestoreThread(void* state)


# Whether a child must close each descriptor. An array needs no lock, and is never half changed at a fork.
cdef char[MOST_DESCRIPTORS] closed_in_children
cdef int descriptors_listed = 0  # One more than the highest descriptor that has been entered there.
# Threads about to fork, threads of ours that may want the GIL, and sections that a fork must not split.
cdef int forking = 0, in_python = 0, unsplittable = 0


def fork_depth():
    """A number that differs in a process and its forked children."""
    return depth


cdef void close_in_children(int fd, bint wanted) noexcept nogil:
    """Sets whether forked children close `fd`. A child's copy would keep its lock held after the parent had died."""
    global descriptors_listed
    if fd < MOST_DESCRIPTORS:
        descriptors_listed = max(descriptors_listed, fd + 1)
        closed_in_children[fd] = wanted


cdef bint is_forking_in_python() noexcept nogil:
    return python_forks_here


cdef bint has_gil() noexcept nogil:
    # PyGILState_Check would always say yes in a process that has ever had a second interpreter.
    cdef void* running = _PyThreadState_UncheckedGet()
    return running != NULL and running == PyGILState_GetThisThreadState()


cdef void nap(double seconds) noexcept nogil:
    cdef timespec length
    length.tv_sec = <long>seconds
    length.tv_nsec = <long>((seconds - length.tv_sec) * 1e9)
    nanosleep(&length, NULL)


cdef void enter_python() noexcept nogil:
    """A thread of ours calls this before it takes the GIL, and `leave_python` before it parks or ends."""
    global counted_here
    count_add(&in_python, 1)
    while count_of(&forking):
        count_add(&in_python, -1)
        nap(NAP_SECONDS)
        count_add(&in_python, 1)
    counted_here = True


cdef void leave_python() noexcept nogil:
    """Declares that this thread will not touch the GIL before its next `enter_python`, so a fork in C may go ahead."""
    global counted_here
    counted_here = False
    count_add(&in_python, -1)


cdef void step_aside() noexcept nogil:
    """Long native work calls this now and then, to park if a fork is waiting for it."""
    if count_of(&forking) and counted_here and not has_gil():
        leave_python()
        enter_python()


@cython.final
cdef class Unforkable:
    """A guard that makes other threads' forks wait, for state that a child could neither use nor drop.

    Every import on first use is made inside one: a child would wait for good for a module that was half imported.
    """

    cdef bint entered

    def __enter__(self):
        global unsplittable_here
        while count_of(&forking) and not (forking_here or unsplittable_here):
            with nogil:
                step_aside()
                nap(NAP_SECONDS)
        count_add(&unsplittable, 1)
        unsplittable_here += 1
        self.entered = True

    def __exit__(self, *_):
        self.leave()

    def __dealloc__(self):
        self.leave()

    cdef void leave(self) noexcept:
        global unsplittable_here
        if self.entered:
            count_add(&unsplittable, -1)
            unsplittable_here -= 1
        self.entered = False


cdef bint is_safe_to_fork() noexcept nogil:
    if count_of(&unsplittable) > unsplittable_here:
        return False
    # After os.fork Python makes a new GIL, so our threads may be anywhere.
    return python_forks_here or count_of(&in_python) <= counted_here


cdef void wait_until_safe() noexcept nogil:
    """Announces this thread's fork, and waits up to MOST_NAPS until it is safe. It naps without the GIL."""
    global forking_here
    cdef void* state = NULL
    cdef int _
    forking_here = True
    count_add(&forking, 1)
    for _ in range(MOST_NAPS):
        if is_safe_to_fork():
            break
        if state == NULL and has_gil():
            state = PyEval_SaveThread()
        nap(NAP_SECONDS)
    if state != NULL:
        PyEval_RestoreThread(state)


cdef void before_fork() noexcept nogil:
    if not forking_here:
        wait_until_safe()


cdef void go_on() noexcept nogil:
    """Ends this thread's fork, so that the threads parked for it can continue."""
    global forking_here
    if forking_here:
        forking_here = False
        count_add(&forking, -1)


cdef void in_parent() noexcept nogil:
    global children
    children += 1
    go_on()


cdef void in_child() noexcept nogil:
    global depth, descriptors_listed, forking, forking_here, in_python, unsplittable
    cdef int fd
    depth += 1
    for fd in range(descriptors_listed):
        if closed_in_children[fd]:
            closed_in_children[fd] = False
            close(fd)
    descriptors_listed = forking = forking_here = 0
    in_python, unsplittable = counted_here, unsplittable_here


def _before_python_fork():
    global python_forks_here
    python_forks_here = True
    wait_until_safe()


def _after_python_fork():
    global python_forks_here
    python_forks_here = False
    # Python runs its hooks also around a call that never got as far as forking.
    go_on()


if pthread_atfork(before_fork, in_parent, in_child):
    raise MemoryError
os.register_at_fork(before=_before_python_fork, after_in_parent=_after_python_fork, after_in_child=_after_python_fork)
