"""Running batches of work on several processes, none of which outlives the run."""

import gc
import multiprocessing
import os
import signal
import sys
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from multiprocessing.connection import wait
from threading import Thread
from typing import Any

from torchevdown._kernels.threads import START_METHOD
from torchevdown.io import EventFileWarning

Send = Callable[[Any], object]


def in_processes[Batch](
    work: Callable[[Batch, Send], None], batches: Sequence[Batch], count: int
) -> Generator[Any]:
    """All that `work` sends, as it comes. Closing the generator stops the workers at once."""
    context: Any = multiprocessing.get_context(START_METHOD)
    taken = context.Value("q", 0)
    workers = {}
    try:
        for _ in range(count):
            receiver, sender = context.Pipe(duplex=False)
            worker = context.Process(target=_serve, args=(work, batches, taken, sender))
            worker.start()
            sender.close()
            workers[receiver] = worker
        yield from _messages(dict(workers))
    finally:
        for receiver, worker in workers.items():
            worker.kill()
            worker.join()
            receiver.close()


def _messages(workers: dict[Any, Any]) -> Iterator[Any]:
    while workers:
        ready: list[Any] = wait(list(workers))
        for receiver in ready:
            try:
                yield receiver.recv()
            except EOFError, OSError:
                worker = workers.pop(receiver)
                worker.join()
                if worker.exitcode:
                    raise ChildProcessError(
                        f"a worker ended with status {worker.exitcode}; if memory ran out, pass "
                        "fewer --jobs. The same command resumes"
                    ) from None


def _serve[Batch](
    work: Callable[[Batch, Send], None], batches: Sequence[Batch], taken: Any, sender: Any
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent hears Ctrl-C too, and ends the run.
    warnings.simplefilter("ignore", EventFileWarning)  # A spawned worker inherits no filter.
    gc.freeze()  # A collection would copy each page that is shared with the parent.
    Thread(target=_end_with_parent, daemon=True).start()
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)  # Its pool of threads does not survive a fork.
    while True:
        with taken.get_lock():
            index, taken.value = taken.value, taken.value + 1
        if index >= len(batches):
            return
        work(batches[index], sender.send)


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
