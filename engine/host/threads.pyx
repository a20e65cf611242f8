"""Threads for background work. They are the system's own, and not the threading module's.

Under gevent those would be greenlets, and a merge would stall every request. And a fork made in C must know for certain
when ours are clear of the GIL, which includes their first and last moments.
"""

from cpython.ref cimport Py_DECREF, Py_INCREF

from keyrange.host cimport forks
from keyrange.host.tuning cimport NAP_SECONDS, STACK_SIZE, STOP_CHECK_SECONDS

import atexit
import time

cdef extern from * nogil:
    """
    #include <pthread.h>
    #include <sched.h>
    #include <signal.h>
    /* A thread under this policy gets its usual share of a core, but does not take it from another when it wakes. */
    static void yield_on_waking(void) {
    #ifdef SCHED_BATCH
        struct sched_param none = {0};
        if (sched_getscheduler(0) == SCHED_OTHER) sched_setscheduler(0, SCHED_BATCH, &none);
    #endif
    }
    #define count_add(counter, step) __atomic_add_fetch(counter, step, __ATOMIC_SEQ_CST)
    /* On a thread that runs a Task, the address of that task's `_stopped`; NULL on any other. */
    static __thread int* stopped_here;

    static int start_masked(pthread_t* joinable, void* (*run)(void*), void* argument, size_t stack_size) {
        pthread_t detached;
        pthread_attr_t kind;
        sigset_t blocked, before;
        /* Signals are the host's, and should wake its threads. Those of a crash stay unblocked, for faulthandler. */
        sigfillset(&blocked);
        sigdelset(&blocked, SIGSEGV), sigdelset(&blocked, SIGBUS), sigdelset(&blocked, SIGFPE);
        pthread_attr_init(&kind);
        pthread_attr_setstacksize(&kind, stack_size);
        pthread_attr_setdetachstate(&kind, joinable ? PTHREAD_CREATE_JOINABLE : PTHREAD_CREATE_DETACHED);
        pthread_sigmask(SIG_SETMASK, &blocked, &before);
        int error = pthread_create(joinable ? joinable : &detached, &kind, run, argument);
        pthread_sigmask(SIG_SETMASK, &before, NULL);
        pthread_attr_destroy(&kind);
        return error;
    }
    """
    void yield_on_waking()
    int count_add(int* counter, int step)
    int* stopped_here
    int start_masked(pthread_t* joinable, void* (*run)(void*) noexcept nogil, void* argument, size_t stack_size)
    int pthread_atfork(void* before, void* parent, void (*child)() noexcept nogil)

cdef extern from "Python.h" nogil:
    ctypedef struct PyInterpreterState
    ctypedef struct PyThreadState
    PyInterpreterState* PyInterpreterState_Get()
    PyThreadState* PyThreadState_New(PyInterpreterState* interpreter)
    void PyEval_RestoreThread(PyThreadState* state)
    void PyThreadState_Clear(PyThreadState* state)
    void PyThreadState_DeleteCurrent()
    PyObject* call_function "PyObject_CallNoArgs"(PyObject* function)
    void PyErr_WriteUnraisable(PyObject* culprit)
    void Py_XDECREF(PyObject* result)


cdef PyInterpreterState* interpreter = PyInterpreterState_Get()
# How many threads have yet to get their Python thread state, and whether the interpreter is exiting. Exit waits for
# those and allows no more: a thread that first touched the interpreter after it had gone would crash the process.
cdef int starting = 0, exiting = 0


cdef int start_thread(pthread_t* joinable, void* (*run)(void*) noexcept nogil, void* argument) noexcept nogil:
    """Starts a thread with the host's signals blocked. Returns 0 or an errno. Without `joinable` it is detached."""
    return start_masked(joinable, run, argument, STACK_SIZE)


cdef void* call_in_python(void* function, bint owned) noexcept nogil:
    """The body of a new thread: makes a Python thread state, calls `function`, and deletes the state again."""
    forks.enter_python()
    cdef PyThreadState* state = PyThreadState_New(interpreter)
    cdef PyObject* result
    count_add(&starting, -1)
    if state != NULL:
        PyEval_RestoreThread(state)
        result = call_function(<PyObject*>function)
        if result == NULL:
            PyErr_WriteUnraisable(<PyObject*>function)
        Py_XDECREF(result)
        Py_XDECREF(<PyObject*>function if owned else NULL)
        PyThreadState_Clear(state)
        PyThreadState_DeleteCurrent()
    forks.leave_python()
    return NULL


cdef void* call_owned(void* function) noexcept nogil:
    return call_in_python(function, True)


cdef void* call_borrowed(void* function) noexcept nogil:
    return call_in_python(function, False)


cdef bint call_on_new_thread(PyObject* function, bint owned) noexcept nogil:
    """Calls `function` on a new thread. False if the interpreter is exiting, or the process is out of threads.

    With `owned`, the thread takes over a reference to `function`; without, the function must live for good.
    """
    count_add(&starting, 1)
    if count_add(&exiting, 0) or start_thread(NULL, call_owned if owned else call_borrowed, function):
        count_add(&starting, -1)
        return False
    return True


cdef class Task:
    """Calls `self._perform(work)` once more after each `wake`, on a thread that exists only while there is work."""

    cdef object work  # What the last `wake` asked for, until the thread takes it up.
    # The fork depth of the process in which its thread runs, or -1.
    cdef long long thread_depth
    cdef readonly int _stopped

    def __cinit__(self):
        self.thread_depth = -1

    @property
    def is_running_elsewhere(self):
        """Whether the task has a thread in this process, other than the calling one."""
        return self.thread_depth == <long long>forks.depth and stopped_here != &self._stopped

    def wake(self, work):
        if self._stopped:
            return
        replaced, self.work = self.work, work
        if self.thread_depth != <long long>forks.depth:
            Py_INCREF(self)
            if call_on_new_thread(<PyObject*>self, True):
                self.thread_depth = forks.depth
            else:
                Py_DECREF(self)  # The next wake tries again; meanwhile writers do the work themselves.
        del replaced

    def __call__(self):
        global stopped_here
        stopped_here = &self._stopped
        yield_on_waking()
        try:
            while self.work is not None:
                work, self.work = self.work, None
                self._perform(work)
                # Freeing `work` can let another thread call `wake`, so it must precede the last look at `self.work`.
                del work
        finally:
            self.thread_depth, stopped_here = -1, NULL

    def _stop(self):
        dropped, self.work, self._stopped = self.work, None, True
        del dropped


def in_background():
    """Whether this thread runs a Task."""
    return stopped_here != NULL


def is_stopped():
    """Whether this thread runs a task that has been told to stop."""
    return stopped_here != NULL and stopped_here[0]


def rest(double seconds):
    """Sleeps. A task's thread does so clear of the GIL, where a fork is safe, and gets up when it is stopped."""
    if stopped_here == NULL:
        try:
            # Looked up each time: gevent replaces it with a function that lets other greenlets run.
            time.sleep(seconds)
        except AssertionError as refusal:
            # gevent's sleep refuses inside its hub, which is where a signal handler runs while the process is idle.
            if type(refusal).__name__ != "BlockingSwitchOutError":
                raise
            with nogil:
                forks.nap(seconds)
    else:
        with nogil:
            forks.leave_python()
            while seconds > 0 and not count_add(stopped_here, 0):
                forks.nap(min(seconds, STOP_CHECK_SECONDS))
                seconds -= STOP_CHECK_SECONDS
            forks.enter_python()


def give_way():
    """Long work on a task's thread calls this between its steps, so that a fork does not have to wait for its end."""
    if stopped_here != NULL:
        with nogil:
            forks.step_aside()


def _start_no_more():
    count_add(&exiting, 1)
    with nogil:
        while count_add(&starting, 0):
            forks.nap(NAP_SECONDS)


cdef void in_child() noexcept nogil:
    global starting
    starting = 0


if pthread_atfork(NULL, NULL, in_child):
    raise MemoryError
atexit.register(_start_no_more)
