"""Work in other processes, and the memory that a process holds."""

import multiprocessing
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path


def process_pool(size: int) -> ProcessPoolExecutor:
    """Spawned, so that the children do not inherit the benchmark's memory or its threads."""
    return ProcessPoolExecutor(size, multiprocessing.get_context("spawn"))


def anonymous_memory(pid: int | str = "self") -> int:
    """Bytes of a process, on Linux. Mapped files are left out: the system can take their pages back."""
    return 1024 * int(Path(f"/proc/{pid}/status").read_text().partition("RssAnon:")[2].split()[0])


def peak_anonymous_memory(work: Callable[[], object]) -> float:
    """In MB, sampled every 5 ms."""
    peak, done = 0, threading.Event()

    def watch() -> None:
        nonlocal peak
        while not done.is_set():
            peak = max(peak, anonymous_memory())
            time.sleep(0.005)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        work()
    finally:
        done.set()
        watcher.join()
    return peak / 1e6
