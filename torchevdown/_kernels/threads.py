"""Plain threads over kernels that release the GIL."""

import os
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

# Below this, starting a thread costs more than it saves.
EVENTS_PER_THREAD = 250_000
# Each thread reads all the events to find its own, so more than this only adds memory traffic.
MOST_THREADS = 8
# For worker processes. A forked one starts with the imports done and the compiled loops loaded.
START_METHOD = "fork" if sys.platform == "linux" else "spawn"


def threads_for(event_count: int, limit: int) -> int:
    return max(1, min(event_count // EVENTS_PER_THREAD, limit, MOST_THREADS))


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_in_threads[T](jobs: Sequence[Callable[[], T]]) -> list[T]:
    """Run each job on a thread of its own, the first on the caller's, and return their results."""
    if len(jobs) <= 1:
        return [job() for job in jobs]
    # The pool ends with the call: one that lived on would hang a forked DataLoader worker.
    with ThreadPoolExecutor(len(jobs) - 1) as pool:
        others = [pool.submit(job) for job in jobs[1:]]
        return [jobs[0](), *(future.result() for future in others)]
