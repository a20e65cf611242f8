"""Context managers that no exception can keep from exiting.

A signal handler can raise between any two lines of Python, and so inside an `__enter__` or `__exit__` that is written
in Python, contextlib's included. These are compiled, so no handler runs inside them. A tracer can even raise between
the end of a block and its `__exit__`, so each also lets go when it is freed. That is prompt only if no variable holds
it, since a traceback keeps variables alive: write `with guard():`, and never give the guard itself a name.
"""

cimport cython
from cpython.pythread cimport PyThread_get_thread_ident

from keyrange.host cimport forks

import sys
import time
from functools import wraps
from types import BuiltinFunctionType

# Each Claim in force, as (fork depth, thread or greenlet, subject).
cdef list claims = []


def holding(function):
    """A decorator like contextlib.contextmanager, whose guard also exits when it is freed.

    The generator is Python code that a handler can interrupt, so it must take what it holds by guards of its own.
    """
    @wraps(function)
    @cython.binding(True)
    def guard(*arguments, **named):
        return Holding(function(*arguments, **named))

    return guard


@cython.final
cdef class Holding:
    """The guard that `holding` makes. Freeing it closes the generator, which then leaves its own `with` blocks."""

    cdef object generator

    def __init__(self, generator):
        self.generator = generator

    def __enter__(self):
        return next(self.generator)

    def __exit__(self, kind, error, traceback):
        try:
            if kind is None:
                next(self.generator)
            else:
                self.generator.throw(error)
        except StopIteration as stop:
            return kind is not None and stop is not error
        except BaseException as raised:
            # A generator turns a StopIteration that passes through it into a RuntimeError.
            if raised is not error and not (isinstance(error, StopIteration) and raised.__cause__ is error):
                raise
            error.__traceback__ = traceback
            return False
        raise RuntimeError("a guard's generator must yield once")


@cython.final
cdef class Closing:
    """As contextlib.closing, and it also closes `thing` if it is freed without having exited."""

    cdef object thing

    def __init__(self, thing):
        self.thing = thing

    def __enter__(self):
        return self.thing

    def __exit__(self, *_):
        thing, self.thing = self.thing, None
        thing.close()

    def __del__(self):
        if self.thing is not None:
            self.thing.close()


@cython.final
cdef class Exits:
    """Guards to leave and functions to call, last first. If one raises, the others still run."""

    cdef list exits

    def __cinit__(self):
        self.exits = []

    def enter(self, guard):
        value = guard.__enter__()
        self.exits.append(guard.__exit__)
        return value

    def callback(self, function):
        self.exits.append(lambda *_: function())

    def dismiss(self):
        """Forgets the callbacks, since the work that they would undo has succeeded. Not for use after `enter`."""
        self.exits = []

    def close(self):
        self.leave(None)

    cdef leave(self, error):
        failure = None
        while self.exits:
            try:
                if error is None:
                    self.exits.pop()(None, None, None)
                else:
                    self.exits.pop()(type(error), error, error.__traceback__)
            except BaseException as raised:
                error = failure = raised
        if failure is not None:
            raise failure


@cython.final
cdef class GuardStack:
    """As contextlib.ExitStack, for guards that swallow no exception. The block gets its Exits."""

    cdef Exits exits

    def __cinit__(self):
        self.exits = Exits()

    def __enter__(self):
        return self.exits

    def __exit__(self, kind, error, traceback):
        self.exits.leave(error)

    def __del__(self):
        if self.exits.exits:
            self.exits.leave(GeneratorExit())


cdef tuple owned(subject):
    """The entry that a Claim of `subject` by the calling thread has in `claims`."""
    # Once gevent has replaced `sleep`, a greenlet that waits lets the others run, and so counts as a thread.
    if type(time.sleep) is not BuiltinFunctionType and (greenlet := sys.modules.get("greenlet")) is not None:
        return forks.depth, id(greenlet.getcurrent()), subject
    return forks.depth, PyThread_get_thread_ident(), subject


cdef bint has_claims() noexcept:
    """Whether any thread has a Claim: a quicker test than `is_claimed`, for which no subject need be made."""
    return len(claims) > 0


def is_claimed(subject):
    """Whether this thread is inside a Claim of `subject`: a call that it has interrupted, or is nested in."""
    return owned(subject) in claims


@cython.final
cdef class Claim:
    """A guard that notes that this thread has `subject`, for `is_claimed` and `is_claimed_by_another`.

    It keeps nobody out, and counts from when it is made.
    """

    cdef tuple entry

    def __init__(self, subject):
        self.entry = owned(subject)
        claims.append(self.entry)

    def __enter__(self):
        pass

    def __exit__(self, *_):
        self.drop()

    def __del__(self):
        self.drop()

    cdef drop(self):
        entry, self.entry = self.entry, None
        if entry is not None:
            claims.remove(entry)


def is_claimed_by_another(subject):
    """Whether another thread has a Claim of `subject`. Those made before a fork do not count in the child."""
    cdef tuple claim
    depth, thread, _ = owned(subject)
    for claim in tuple(claims):
        if claim[2] == subject and claim[0] == depth and claim[1] != thread:
            return True
    return False
