"""Forked processes whose results, errors and deaths reach the test."""

import os
import pickle
import signal
import tempfile
import traceback


class Child:
    def __init__(self, function, *arguments, seconds=120):
        self._result = tempfile.TemporaryFile()  # noqa: SIM115
        self.pid = os.fork()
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

    def kill(self):
        """The child must still have been running."""
        os.kill(self.pid, signal.SIGKILL)
        status = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        with self._result:
            self._result.seek(0)
            assert status == -signal.SIGKILL, self._result.read()


def in_child(function, *arguments, seconds=120):
    return Child(function, *arguments, seconds=seconds).result()


def in_children(count, function):
    return [child.result() for child in [Child(function, number) for number in range(count)]]
