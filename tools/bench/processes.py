"""Work in other processes, and the memory that a process holds."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path


def process_pool(size: int) -> ProcessPoolExecutor:
    """Spawned, so that the children do not inherit the benchmark's memory or its threads."""
    return ProcessPoolExecutor(size, multiprocessing.get_context("spawn"))


def anonymous_memory() -> int:
    """Bytes of this process, on Linux. Mapped files are left out: the system can take their pages back."""
    return 1024 * int(Path("/proc/self/status").read_text().partition("RssAnon:")[2].split()[0])
