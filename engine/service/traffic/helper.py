"""The program of a helper process. It is given its socket's descriptor, and how many bytes it may allocate."""

import os
import pickle
import resource
import signal
import socket
import sys
import threading
import time
from contextlib import suppress
from io import BufferedRWPair
from pathlib import Path

from keyrange import AbstractStore, Error
from keyrange.service.endpoints import Need, Order, Tier, perform
from keyrange.service.metrics import Growth
from keyrange.service.replies import HttpReply, logger, reply_to, unavailable
from keyrange.service.sessions import Session
from keyrange.service.traffic.helpers import ENDING_SECONDS, HEAD

# A helper that holds this share of its memory after a call ends, so that the next tenant's call does not run short.
KEPT_SHARE = 1 / 3
# Replaying a write takes about a tenth of the processor time that making it did.
LONG_WRITE_SECONDS = 0.2


def _stand_back(memory: int) -> None:
    # A service manager sends it to every process. The worker ends this one, once its call is done.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    # It counts allocations and not the store's mapped files. A lower limit stays, and macOS may refuse to set any.
    with suppress(ValueError, OSError):
        soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
        resource.setrlimit(
            resource.RLIMIT_DATA, (memory if soft == resource.RLIM_INFINITY else min(soft, memory), hard)
        )
    # If Linux runs out of memory, it should end this process and not a worker.
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


def _end_with_the_worker() -> None:
    os.read(sys.stdin.fileno(), 1)
    time.sleep(ENDING_SECONDS - 1)
    os._exit(1)


def _held_memory() -> int:
    """The bytes of this process that are in memory and in no file, where Linux tells."""
    with suppress(OSError):
        _, resident, shared, *_ = map(int, Path("/proc/self/statm").read_text().split())
        return (resident - shared) * resource.getpagesize()
    return 0


def _reply(store: AbstractStore, pickled_tenant: bytes, order: Order, body: bytes) -> HttpReply:
    started, session = time.thread_time(), Session(pickle.loads(pickled_tenant), store)
    reply = perform(order, body, session, Tier.HEAVY)
    assert reply is not None
    is_logged_here = order.endpoint.need is Need.WRITE and reply.status < 300 and not session.is_remote
    if is_logged_here and time.thread_time() - started > LONG_WRITE_SECONDS:
        # A worker that next reads this tenant would otherwise replay the write from the log, and hold its GIL for that.
        try:
            store.flush()
        except (Error, MemoryError) as error:
            logger.warning("flushing after a large write has failed: %r", error)
    return reply


def _serve(worker: BufferedRWPair, memory: int) -> None:
    growth, is_fit = Growth(), True
    while is_fit and len(head := worker.read(HEAD.size)) == HEAD.size:
        pickle_size, body_size = HEAD.unpack(head)
        (pickled_store, pickled_tenant, order), body = pickle.loads(worker.read(pickle_size)), worker.read(body_size)
        if len(body) < body_size:
            return
        counts: dict[str, float] = {}
        started = time.thread_time()
        try:
            store: AbstractStore = pickle.loads(pickled_store)
            reply = _reply(store, pickled_tenant, order, body)
            counts = growth.since_last(store.metrics())
        except Error as error:
            reply = reply_to(error)
        except MemoryError:
            logger.error("a call to %s needed more memory than a helper process may take", order.endpoint.path)
            reply, is_fit = reply_to(unavailable("this call needs more memory than the service gives one")), False
        is_fit &= _held_memory() < memory * KEPT_SHARE
        pickled = pickle.dumps((reply._replace(pieces=()), time.thread_time() - started, counts, is_fit))
        worker.writelines([HEAD.pack(len(pickled), reply.size), pickled, *reply.pieces])
        worker.flush()
        del body, reply


def main(descriptor: int, memory: int) -> None:
    threading.Thread(target=_end_with_the_worker, daemon=True).start()
    _stand_back(memory)
    with (
        suppress(ConnectionError),
        socket.socket(fileno=descriptor) as connection,
        connection.makefile("rwb") as worker,
    ):
        _serve(worker, memory)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
