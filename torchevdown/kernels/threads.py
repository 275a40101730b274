"""Plain threads over kernels that release the GIL."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


def run_in_threads(jobs: Sequence[Callable[[], T]]) -> list[T]:
    """Run each job on a thread of its own, the first on the caller's, and return their results."""
    if len(jobs) <= 1:
        return [job() for job in jobs]
    # The pool ends with the call: one that lived on would hang a forked DataLoader worker.
    with ThreadPoolExecutor(len(jobs) - 1) as pool:
        others = [pool.submit(job) for job in jobs[1:]]
        return [jobs[0](), *(future.result() for future in others)]
