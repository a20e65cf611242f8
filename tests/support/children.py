"""Forked processes whose results, errors and deaths reach the test."""

import ctypes
import os
import pickle
import signal
import tempfile
import time
import traceback
from contextlib import contextmanager

import keyrange


def fork_in_c():
    """With the GIL held, and without Python's fork hooks."""
    return ctypes.PyDLL(None).fork()


def fork_in_c_without_gil():
    """As uWSGI's master does."""
    return ctypes.CDLL(None).fork()


class Child:
    def __init__(self, function, *arguments, seconds=120, fork=os.fork):
        self._result = tempfile.TemporaryFile()  # noqa: SIM115
        self.pid = fork()
        if self.pid == 0:
            try:
                signal.signal(signal.SIGALRM, signal.SIG_DFL)
                signal.alarm(seconds)
                try:
                    outcome = True, function(*arguments)
                except BaseException:
                    outcome = False, traceback.format_exc()
                pickle.dump(outcome, self._result)
                self._result.flush()
            finally:
                os._exit(0)

    def result(self):
        status = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        with self._result:
            assert status == 0, f"the child died of {signal.Signals(-status).name}"
            self._result.seek(0)
            succeeded, value = pickle.load(self._result)
        assert succeeded, value
        return value

    def kill(self, number=signal.SIGKILL, status=-signal.SIGKILL):
        """The signal must be what ends the child, whose function must neither have returned nor raised."""
        os.kill(self.pid, number)
        ended_with = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        with self._result:
            self._result.seek(0)
            left = self._result.read()
        assert not left, pickle.loads(left)[1]
        assert ended_with == status, f"the child ended with status {ended_with}"


def in_child(function, *arguments, seconds=120):
    return Child(function, *arguments, seconds=seconds).result()


def in_children(count, function):
    return [child.result() for child in [Child(function, number) for number in range(count)]]


def eventually(condition, seconds=30):
    """Waits for something that another process or thread does. The deadline is only there to end a failing test."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)


@contextmanager
def paused_in(function, *arguments):
    """Runs `function(pause, *arguments)` in a child until it calls `pause()`, and kills the child after the block."""
    readable, writable = os.pipe()

    def pause():
        os.write(writable, b".")
        time.sleep(600)

    child = Child(function, pause, *arguments)
    os.close(writable)
    try:
        paused = os.read(readable, 1)
        assert paused, child.result()
        try:
            yield child
        finally:
            child.kill()
    finally:
        os.close(readable)


def behind_a_stopped_writer(folder):
    def hold(pause):
        with keyrange.open(folder, run_jobs=False)._engine.writer.locked():
            pause()

    return paused_in(hold)
