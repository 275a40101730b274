"""Letting the steps of a conversion run side by side."""

from collections.abc import Generator, Iterable
from queue import SimpleQueue
from threading import Event, Semaphore, Thread
from typing import Any

_END = object()


def run_ahead[T](items: Iterable[T], most: int = 8) -> Generator[T]:
    """The same items, made on another thread up to ``most`` ahead of their use.

    An error is raised in its turn. Closing the generator ends the thread and waits for it, so none
    is left to hang a forked DataLoader worker.
    """
    ready: SimpleQueue[tuple[Any, BaseException | None]] = SimpleQueue()
    room, is_unwanted = Semaphore(most), Event()

    def produce() -> None:
        failure = None
        try:
            for item in items:
                ready.put((item, None))
                room.acquire()
                if is_unwanted.is_set():
                    break
        except BaseException as error:
            failure = error
        ready.put((_END, failure))

    thread = Thread(target=produce, name="torchevdown-io", daemon=True)
    thread.start()
    try:
        while (entry := ready.get())[0] is not _END:
            room.release()
            yield entry[0]
        if entry[1] is not None:
            raise entry[1]
    finally:
        is_unwanted.set()
        room.release()
        thread.join()
