"""Work in other processes."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor


def process_pool(size: int) -> ProcessPoolExecutor:
    """Spawned, so that the children do not inherit the benchmark's memory or its threads."""
    return ProcessPoolExecutor(size, multiprocessing.get_context("spawn"))
