"""Writing a file, in chunks or whole, so that it appears complete or not at all."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Self

import numpy as np

from torchevdown.io._blocks import (
    BLOCK_EVENTS,
    Block,
    describe_overreach,
    fits,
    join,
    make_block,
)
from torchevdown.io._errors import EventFileError, naming
from torchevdown.io._options import checked_size
from torchevdown.io._sinks import Sink, sink_class
from torchevdown.io.destination import Destination


class Writer:
    """A context manager that takes events in time order, a chunk at a time.

    They go to a ``.partial`` file beside ``path``, which takes the name when the ``with`` block
    ends without an error, and is deleted otherwise.

    Args:
        path: The file. Its suffix gives the format.
        sensor_size: ``(width, height)`` or ``(width, height, 2)``, stored in the file.
        overwrite: Whether an existing file may be replaced.
        source: The file that the events come from. It is never replaced, under any name.
        on_complete: Called with the finished ``.partial`` file, just before it takes its name.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        sensor_size: Sequence[int],
        *,
        overwrite: bool = False,
        source: str | os.PathLike[str] | None = None,
        on_complete: Callable[[Path], object] | None = None,
    ) -> None:
        self.path = Path(path)
        with naming(self.path):
            self._size = checked_size(sensor_size)
            self._sink_class = sink_class(self.path)
        self._destination = Destination(self.path, overwrite, source, on_complete)
        self._sink: Sink | None = None
        self._pending: list[np.ndarray] = []
        self._pending_events = 0
        self._latest: int | None = None

    def __enter__(self) -> Self:
        with self._discarding_on_error():
            self._destination.partial.touch(exist_ok=False)
            self._sink = self._sink_class(self._destination.partial, self._size)
        return self

    def write(self, events: np.ndarray) -> None:
        """Append a structured array with fields x, y, t (microseconds) and p."""
        with self._discarding_on_error():
            sink = self._open_sink()
            _check_fields(events)
            for start in range(0, len(events), BLOCK_EVENTS):
                self._accept(_as_block(events[start : start + BLOCK_EVENTS]))
                if self._pending_events >= BLOCK_EVENTS:
                    self._drain(sink)

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type is not None:
            self._discard()
            return
        with self._discarding_on_error():
            sink = self._open_sink()
            self._drain(sink)
            sink.finish()
            sink.close()
            self._sink = None
            self._destination.commit()

    def _open_sink(self) -> Sink:
        if self._sink is None:
            raise EventFileError("is not open: write inside a with block, and not after an error")
        return self._sink

    def _accept(self, block: Block) -> None:
        if not fits(block.extent, self._size):
            raise EventFileError(describe_overreach(block.extent, self._size))
        t = block.events["t"]
        if not block.in_order or (self._latest is not None and t[0] < self._latest):
            raise EventFileError("events must be written in time order: sort them by t")
        self._latest = int(t[-1])
        self._pending.append(block.events)
        self._pending_events += len(t)

    def _drain(self, sink: Sink) -> None:
        if self._pending:
            sink.append(join(self._pending))
        self._pending, self._pending_events = [], 0

    @contextmanager
    def _discarding_on_error(self) -> Iterator[None]:
        with ExitStack() as cleanup, naming(self.path):
            cleanup.callback(self._discard)
            yield
            cleanup.pop_all()

    def _discard(self) -> None:
        sink, self._sink = self._sink, None
        # A full disk fails the close as well, and that must not hide the first error.
        with suppress(Exception):
            if sink is not None:
                sink.close()
        self._destination.discard()


def _check_fields(events: np.ndarray) -> None:
    names = events.dtype.names if isinstance(events, np.ndarray) and events.ndim == 1 else None
    if not set("xytp") <= set(names or ()):
        raise EventFileError("events must be a 1-D structured array with fields x, y, t and p")


def _as_block(events: np.ndarray) -> Block:
    p = events["p"]
    if p.dtype != bool:
        if (strange := p[~np.isin(p, (-1, 0, 1))]).size:
            raise EventFileError(f"p = {strange[0]} is not a polarity: use bool, 0/1 or -1/+1")
        p = p > 0
    return make_block(events["x"], events["y"], events["t"], p)


def write(
    path: str | os.PathLike[str],
    events: np.ndarray,
    sensor_size: Sequence[int],
    *,
    overwrite: bool = False,
) -> None:
    """Write a whole recording, sorted by time. The arguments are those of :class:`Writer`."""
    with Writer(path, sensor_size, overwrite=overwrite) as writer:
        with naming(writer.path):
            _check_fields(events)
        if (events["t"][1:] < events["t"][:-1]).any():
            events = events.take(np.argsort(events["t"], kind="stable"))
        writer.write(events)
