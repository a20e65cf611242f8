"""The worker's side of its helper processes, each of which does one heavy call at a time.

A message in either direction is HEAD, a pickle, and a body. The body goes in pieces, because pickling or copying
megabytes at once, as the standard library's process pools do, would hold the GIL for milliseconds.
"""

import asyncio
import os
import pickle
import socket
import struct
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from keyrange import AbstractStore
from keyrange.service.bounds import PIECE
from keyrange.service.endpoints import Order
from keyrange.service.replies import HttpReply, logger, unavailable
from keyrange.service.sessions import Session
from keyrange.service.traffic.pacing import Flow

# The sizes of the pickle and of the body.
HEAD = struct.Struct("<QQ")
# A helper ends after this long without a call, which gives its memory back. It then has the second time to do so.
IDLE_SECONDS, ENDING_SECONDS = 300.0, 3.0
# Enough that a worker gets a core at once, and not so much that a helper which holds the write lock is slow to free it.
NICENESS = 10


class HelperProcess:
    def __init__(self, memory: int) -> None:
        self._socket, theirs = socket.socketpair()
        self._socket.setblocking(False)
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", f"{__package__}.helper", str(theirs.fileno()), str(memory)],
                # Nothing is written to it. Its end tells the helper that this process has gone, even by kill -9.
                stdin=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                # Ctrl-C goes to the terminal's whole group, and must not cut a call short.
                process_group=0,
                # numpy would otherwise reserve memory for a thread on every core, which counts against the limit.
                env={"OPENBLAS_NUM_THREADS": "1", **os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
            )
        # From here and not by the helper itself, since its start takes a second of the processor.
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, self._process.pid, os.getpriority(os.PRIO_PROCESS, 0) + NICENESS)
        self.retirement: asyncio.TimerHandle | None = None

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    async def exchange(self, message: object, pieces: Sequence[bytes], flow: Flow) -> tuple[Any, list[bytes]]:
        loop, pickled = asyncio.get_running_loop(), pickle.dumps(message)
        await loop.sock_sendall(self._socket, HEAD.pack(len(pickled), sum(map(len, pieces))) + pickled)
        for number, piece in enumerate(pieces):
            if number:
                await flow.between_pieces()
            await loop.sock_sendall(self._socket, piece)
        pickle_size, body_size = HEAD.unpack(b"".join(await self._receive(HEAD.size, flow)))
        return pickle.loads(b"".join(await self._receive(pickle_size, flow))), await self._receive(body_size, flow)

    async def _receive(self, size: int, flow: Flow) -> list[bytes]:
        pieces: list[bytes] = []
        while size:
            if pieces:
                await flow.between_pieces()
            pieces.append(await asyncio.get_running_loop().sock_recv(self._socket, min(size, PIECE)))
            if not pieces[-1]:
                raise ConnectionResetError("it closed its connection")
            size -= len(pieces[-1])
        return pieces

    def dismiss(self) -> None:
        """Returns at once. The process closes its store and ends, or ends without that if it is in a long call."""
        assert self._process.stdin is not None
        self._socket.close()
        self._process.stdin.close()

    def kill(self) -> None:
        self._process.kill()

    def wait(self) -> None:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(ENDING_SECONDS)
        self.kill()
        self._process.wait()


class Helpers:
    """They start when they are first needed. The caller's turns keep their number within `most`.

    `note_counts` is given what each has added to its own opening's `metrics()`.
    """

    def __init__(
        self, store: AbstractStore, most: int, memory: int, note_counts: Callable[[Mapping[str, float]], None]
    ) -> None:
        self.most, self._memory, self._note_counts, self._pickled_store = most, memory, note_counts, pickle.dumps(store)
        self._idle: list[HelperProcess] = []
        self._busy: set[HelperProcess] = set()
        self._dismissed: list[HelperProcess] = []

    async def perform(
        self, order: Order, pieces: Sequence[bytes], session: Session, flow: Flow
    ) -> tuple[HttpReply, float]:
        """The reply, and the processor time that it took."""
        message = self._pickled_store, session.pickled_tenant, order
        try:
            # Starting a process takes milliseconds.
            helper = self._take_idle() or await asyncio.to_thread(HelperProcess, self._memory)
            self._busy.add(helper)
            try:
                (reply, seconds, counts, is_fit), body = await helper.exchange(message, pieces, flow)
            except BaseException:
                # It has died, or the event loop is ending. Half a message may be left in its socket.
                helper.kill()
                self._dismiss(helper)
                raise
            finally:
                self._busy.remove(helper)
        except OSError as error:
            logger.error("a helper process failed in %s: %s", order.endpoint.function.__name__, error)
            raise unavailable("the process for this call failed; a write may or may not have been made") from None
        (self._keep if is_fit else self._dismiss)(helper)
        self._note_counts(counts)
        return HttpReply(reply.status, reply.headers, body), seconds

    def _take_idle(self) -> HelperProcess | None:
        while self._idle:
            # The one that was used last, so that any others grow idle enough to end.
            helper = self._idle.pop()
            assert helper.retirement is not None
            helper.retirement.cancel()
            if helper.is_running:
                return helper
            self._dismiss(helper)
        return None

    def _keep(self, helper: HelperProcess) -> None:
        helper.retirement = asyncio.get_running_loop().call_later(IDLE_SECONDS, self._dismiss, helper)
        self._idle.append(helper)

    def _dismiss(self, helper: HelperProcess) -> None:
        helper.dismiss()
        with suppress(ValueError):
            self._idle.remove(helper)
        # Asking whether one runs also reaps it once it has ended.
        self._dismissed = [each for each in (*self._dismissed, helper) if each.is_running]

    def close(self) -> None:
        # A call that is still running could go on for minutes, and the store survives a kill.
        for helper in self._busy.copy():
            helper.kill()
        for helper in self._idle.copy():
            self._dismiss(helper)
        for helper in self._dismissed:
            helper.wait()
