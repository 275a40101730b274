"""Writing a file, in chunks or whole, so that it appears complete or not at all."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Self

import numpy as np

from torchevdown._checks import check_events
from torchevdown._events import Columns, EventFormat, Events
from torchevdown.io._blocks import BLOCK_EVENTS, EVENT_DTYPE, MAX_TIME, Size, join
from torchevdown.io._destination import Destination
from torchevdown.io._errors import EventFileError, naming
from torchevdown.io._options import checked_size
from torchevdown.io._reader import Reader
from torchevdown.io._sinks import Sink, is_same_format, sink_class
from torchevdown.io._sinks.layout import Template


class Writer:
    """A context manager that takes events in time order, a chunk at a time.

    They go to a ``.partial`` file beside ``path``, which takes the name when the ``with`` block
    ends without an error, and is deleted otherwise.

    Args:
        path: The file. Its suffix gives the format.
        sensor_size: ``(width, height)`` or ``(width, height, 2)``, stored in the file.
        overwrite: Whether an existing file may be replaced.
        source: The file that the events come from. It is never replaced, under any name.
        like: A reader of an HDF5 or ``.npy`` file. If ``path`` has the same format, it gets that
            file's layout: its names, types, units, compression and index.
        on_complete: Called with the finished ``.partial`` file, just before it takes its name.

    Raises:
        EventFileError: The suffix or the size is not valid, or the file may not be replaced.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        sensor_size: Sequence[int],
        *,
        overwrite: bool = False,
        source: str | os.PathLike[str] | None = None,
        like: Reader | None = None,
        on_complete: Callable[[Path], object] | None = None,
    ) -> None:
        self.path = Path(path)
        with naming(self.path):
            self._size = checked_size(sensor_size)
            sink_class(self.path.suffix)
        self._template = None if like is None else template_for(like, self.path)
        self._destination = Destination(self.path, overwrite, source or getattr(like, "path", None))
        self._on_complete = on_complete
        self._stack = ExitStack()
        self._encoder: Encoder | None = None

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            partial = stack.enter_context(self._destination.writing())
            encoder = Encoder(self.path, partial, self._size, self._template)
            stack.push(lambda kind, *_: None if kind else self._complete(partial))
            self._encoder = stack.enter_context(encoder)
            self._stack = stack.pop_all()
        return self

    def write(self, events: np.ndarray | Events) -> None:
        """Append events. An error discards the file.

        Args:
            events: A structured array with fields x, y, t (microseconds) and p, or ``Events``.

        Raises:
            EventFileError: The events are not valid, are out of order, or cannot be stored.
        """
        try:
            self._open_encoder().write(events)
        except BaseException as error:
            self.__exit__(type(error), error, error.__traceback__)
            raise

    def __exit__(self, kind: type[BaseException] | None, *details: Any) -> None:
        if kind is None:
            self._open_encoder()
        self._encoder = None
        self._stack.__exit__(kind, *details)

    def _open_encoder(self) -> Encoder:
        if self._encoder is None:
            with naming(self.path):
                raise EventFileError(
                    "is not open: write inside a with block, and not after an error"
                )
        return self._encoder

    def _complete(self, partial: Path) -> None:
        if self._on_complete is not None:
            self._on_complete(partial)


def write(
    path: str | os.PathLike[str],
    events: np.ndarray | Events,
    sensor_size: Sequence[int],
    *,
    overwrite: bool = False,
    like: Reader | None = None,
) -> None:
    """Write a whole recording, sorted by time. The file appears complete or not at all.

    Args:
        path: The file. Its suffix gives the format.
        events: A structured array with fields x, y, t (microseconds) and p, or ``Events``.
        sensor_size: ``(width, height)`` or ``(width, height, 2)``, stored in the file.
        overwrite: Whether an existing file may be replaced.
        like: A reader of a file whose layout to keep, as for :class:`Writer`.

    Raises:
        EventFileError: The events are not valid, the format cannot hold them, or the file cannot
            be written or may not be replaced.
    """
    with Writer(path, sensor_size, overwrite=overwrite, like=like) as writer:
        with naming(writer.path), _as_file_errors():
            t = EventFormat.of(events).columns(events).t
        if (t[1:] < t[:-1]).any():
            array = events.numpy() if isinstance(events, Events) else events
            events = array.take(np.argsort(t, kind="stable"))
        writer.write(events)


def template_for(reader: Reader, path: Path) -> Template | None:
    """The layout of the reader's file, if it has one that ``path`` can take."""
    if reader.storage is None or not is_same_format(reader.path.suffix, path.suffix):
        return None
    return Template(reader.path, reader.storage)


class Encoder:
    """Checks events, and encodes them in ``partial`` in the format that ``path`` names."""

    def __init__(self, path: Path, partial: Path, size: Size, template: Template | None) -> None:
        self._path, self._size = path, size
        self._pending: list[np.ndarray] = []
        self._pending_events = 0
        self._latest = -MAX_TIME
        with naming(path):
            self._sink: Sink = sink_class(path.suffix)(partial, size, template)

    def __enter__(self) -> Self:
        return self

    def write(self, events: np.ndarray | Events) -> None:
        with naming(self._path), _as_file_errors():
            columns = EventFormat.of(events).columns(events)
            for start in range(0, len(events), BLOCK_EVENTS):
                block = self._packed(columns.select(slice(start, start + BLOCK_EVENTS)))
                self._pending.append(block)
                self._pending_events += len(block)
                if self._pending_events >= BLOCK_EVENTS:
                    self._drain()

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            if kind is None:
                with naming(self._path):
                    self._drain()
                    self._sink.finish()
                    self._sink.close()
        finally:
            # A full disk fails the close as well, and that must not hide the first error.
            with suppress(Exception):
                self._sink.close()

    def _packed(self, columns: Columns) -> np.ndarray:
        """A checked copy, since the caller may reuse its buffer."""
        check_events(columns, self._size)
        t = columns.t
        first, last = int(t[0]), int(t[-1])
        if max(-first, last) >= MAX_TIME:
            raise EventFileError(f"t = {max(first, last, key=abs)} is over 285 years from zero")
        if first < self._latest or (t[1:] < t[:-1]).any():
            raise EventFileError("events must be written in time order: sort them by t")
        self._latest = last
        block = np.empty(len(t), EVENT_DTYPE)
        block["x"], block["y"], block["t"] = columns.x, columns.y, t
        block["p"] = columns.p if columns.p.dtype == bool else columns.p > 0
        return block

    def _drain(self) -> None:
        pending, self._pending, self._pending_events = self._pending, [], 0
        if pending:
            self._sink.append(pending[0] if len(pending) == 1 else join(pending))


@contextmanager
def _as_file_errors() -> Iterator[None]:
    """Give the event contract's errors the type that all of this package's have."""
    try:
        yield
    except EventFileError:
        raise
    except (TypeError, ValueError) as error:
        raise EventFileError(str(error)) from error
