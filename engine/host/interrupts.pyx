"""Keeping the host's code out of a thread that holds one of the store's short locks.

A signal handler or a finalizer that wrote to the store there would need a lock that its own thread holds, halfway
through a change. So handlers run a moment later, when the lock is free, and collections wait as well.

Blocking signals would not do: another thread would take them, and Python would still run the handlers on the main
one. Instead each handler gives its place to one that only takes a note.
"""

cimport cython
from cpython.object cimport PyCallable_Check
from posix.signal cimport sigaction, sigaction_t

from keyrange.host cimport forks

import _signal
import os
import sys

cdef extern from * nogil:
    """
    #include <pthread.h>
    #include <signal.h>
    /* How many Uninterrupted sections this thread is in. Its greenlets share this, as they do signal handlers. */
    static __thread int sections_here;
    """
    int sections_here
    int NSIG
    int pthread_atfork(void* before, void* parent, void (*child)() noexcept nogil)
    int PyGC_Enable()
    int PyGC_Disable()

cdef extern from "Python.h":
    """
    #if PY_VERSION_HEX >= 0x030D0000  /* Still exported, but no longer declared. */
    PyAPI_FUNC(int) _PyOS_IsMainThread(void);
    #endif
    """
    bint runs_handlers "_PyOS_IsMainThread"()
    int Py_AddPendingCall(int (*function)(void*) except -1, void* argument)

cdef object get_handler = _signal.getsignal, set_handler = _signal.signal
# By signal, the StandIn that has taken the place of the host's handler.
cdef dict displaced = {}
# (handler, signal) for each signal that came during a section, and whose handler has yet to run.
cdef list postponed = []
# How many sections, in all threads, have paused the collector; and whether to turn it on after the last.
cdef int collector_pauses = 0
cdef bint collector_was_on = False


@cython.final
cdef class StandIn:
    """A signal handler that postpones the host's `handler` inside a section, and calls it outside."""

    cdef object handler

    def __call__(self, number, frame):
        if not sections_here:
            return self.handler(number, frame)
        if (self.handler, number) not in postponed:
            postponed.append((self.handler, number))


cdef swap_handler(int number, handler):
    """Changes the Python handler alone.

    Setting one also installs Python's C handler, so the old sigaction is put back: the host may have set its own.
    """
    cdef sigaction_t action
    sigaction(number, NULL, &action)
    try:
        set_handler(number, handler)
    finally:
        sigaction(number, &action, NULL)


cdef displace_handlers():
    cdef StandIn stand_in
    cdef int number
    for number in range(1, NSIG):
        handler = get_handler(number)
        if PyCallable_Check(handler) and type(handler) is not StandIn:
            stand_in = StandIn()
            stand_in.handler = handler
            displaced[number] = stand_in
            swap_handler(number, stand_in)


cdef restore_handlers():
    """Setting a handler runs those that are due. If one of them raises, the rest must still be put back."""
    cdef StandIn stand_in
    failure = None
    for _ in range(4 * NSIG):
        if not displaced:
            break
        number, stand_in = displaced.popitem()
        try:
            if get_handler(number) is stand_in:
                swap_handler(number, stand_in.handler)
        except BaseException as raised:
            displaced[number], failure = stand_in, raised
    if failure is not None:
        raise failure


def run_postponed_handlers():
    """Runs the handlers that were put off, if this is the main thread.

    A section that has waited for long calls this too, so that Ctrl-C works behind a stopped process.
    """
    while postponed and runs_handlers():
        handler, number = postponed.pop(0)
        try:
            handler(number, sys._getframe())
        except BaseException:
            run_postponed_soon()
            raise


cdef int run_postponed_outside(void* unused) except -1:
    if not sections_here:
        run_postponed_handlers()
    return 0


cdef void run_postponed_soon() noexcept:
    """Has the interpreter run the postponed handlers on the main thread, where it would run any signal's."""
    if postponed:
        Py_AddPendingCall(run_postponed_outside, NULL)


def is_uninterrupted():
    return sections_here > 0


@cython.final
cdef class Uninterrupted:
    """A guard inside which no signal handler runs. With `collections=False`, no garbage collection does either.

    Collections are then paused in every thread, so that is for sections of a few milliseconds.
    """

    cdef bint entered, pauses_collector
    cdef unsigned long long depth

    def __init__(self, *, bint collections=True):
        self.pauses_collector = not collections

    def __enter__(self):
        global sections_here, collector_pauses, collector_was_on
        sections_here += 1
        self.entered, self.depth = True, forks.depth
        if self.pauses_collector:
            collector_pauses += 1
            collector_was_on |= PyGC_Disable()
        if runs_handlers():
            displace_handlers()

    def __exit__(self, *_):
        self.leave()

    def __del__(self):
        self.leave()

    cdef leave(self):
        global sections_here, collector_pauses
        if not self.entered or self.depth != forks.depth:
            return
        self.entered = False
        sections_here -= 1
        collector_pauses -= self.pauses_collector
        resume_collector()
        if not sections_here and runs_handlers():
            try:
                restore_handlers()
            finally:
                run_postponed_soon()


cdef void resume_collector() noexcept nogil:
    global collector_was_on
    if collector_was_on and not collector_pauses and forks.has_gil():
        collector_was_on = False
        PyGC_Enable()


cdef void in_child() noexcept nogil:
    global sections_here, collector_pauses
    sections_here = collector_pauses = 0
    resume_collector()


def _in_python_child():
    postponed.clear()
    restore_handlers()


if pthread_atfork(NULL, NULL, in_child):
    raise MemoryError
os.register_at_fork(after_in_child=_in_python_child)
