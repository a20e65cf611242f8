"""Servers on loopback that a demo, a benchmark or a test starts, and ends again."""

import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from keyrange import UnavailableError

LOOPBACK = "127.0.0.1"
ENGINE = sys.executable, "-c", "from keyrange.tools.cli import main; main()"
START_SECONDS = 60


def free_port() -> int:
    """A port that the system gives to nobody else for the next minute, though a server may bind it by number."""
    with socket.create_server((LOOPBACK, 0)) as listener, socket.create_connection(listener.getsockname()):
        # The end that closes first lingers in TIME_WAIT, which holds the port. Servers get past that by SO_REUSEADDR.
        listener.accept()[0].close()
        return int(listener.getsockname()[1])


class Server:
    """A child process whose output goes to `log`. It can be started again after it was ended."""

    def __init__(self, command: list[object], log: Path, port: int | None = None, host: str = LOOPBACK) -> None:
        self._command, self.log, self.port, self._host = [str(part) for part in command], log, port, host
        self.start()

    def start(self) -> None:
        with self.log.open("ab") as output:
            self._process = subprocess.Popen(self._command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)

    def wait_for_port(self) -> None:
        deadline = time.monotonic() + START_SECONDS
        while self.is_running and time.monotonic() < deadline:
            with suppress(OSError), socket.create_connection((self._host, self.port), 1):
                return
            time.sleep(0.02)
        raise UnavailableError(f"{self._command[0]} did not start: {self.log.read_text(errors='replace')[-500:]}")

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def freeze(self) -> None:
        """Stops the process where it is. Its connections stay open, and nothing answers on them."""
        self._process.send_signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self._process.send_signal(signal.SIGCONT)

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def close(self, seconds: float = 10) -> None:
        """Asks the process to end, and kills it if it has not after `seconds`."""
        self._process.terminate()
        self.thaw()  # A frozen process would not act on the signal.
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)
        self.kill()


@contextmanager
def serving(store: Path, log: Path, *options: object) -> Iterator[str]:
    """Runs `engine serve` for the length of a `with` block, and yields its address."""
    port = free_port()
    server = Server([*ENGINE, "serve", store, "--port", port, *options], log, port)
    try:
        server.wait_for_port()
        yield f"http://{LOOPBACK}:{port}"
    finally:
        server.close()
