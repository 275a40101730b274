"""Reading a file, in chunks or whole."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from torchevdown.io._blocks import Block, Size, describe_overreach, fits, join
from torchevdown.io._errors import EventFileError, naming
from torchevdown.io._formats import open_source
from torchevdown.io._options import TableOptions, checked_size
from torchevdown.io._ordering import Clock, Sorter

SizeSource = Literal["header", "caller", "extent"]
# A file of up to this many events is decoded once, even if its extent is asked for first.
MOST_EVENTS_KEPT = 1 << 21


@dataclass(frozen=True, eq=False)
class Recording:
    """A whole file. The attributes beside ``events`` are those of :class:`Reader`."""

    events: np.ndarray
    sensor_size: tuple[int, int, int]
    format: str
    size_source: SizeSource


class Reader:
    """Iterates over a file's events, in bounded memory.

    Each chunk is a non-empty array of ``EVENT_DTYPE`` that the caller may keep. Times are in
    microseconds and never go back; pixel (0, 0) is at the top left.

    Args:
        path: The file. Its suffix gives the format.
        sensor_size: ``(width, height)`` or ``(width, height, 2)``, in place of the file's.
        columns: The order of a table's columns, such as ``"xytp"``; ``_`` skips one.
        time_unit: ``"s"``, ``"ms"``, ``"us"`` or ``"ns"``, for a table's times.
        origin: 1 if a table counts pixels from 1.
        group: Which part of an HDF5 or ``.npz`` file to read, if it holds several recordings.
        max_disorder: How many microseconds late an event may be, and still be put in order.

    Attributes:
        format: The format's name, such as ``"EVT3"``.
        size_source: Whether ``sensor_size`` is from the ``"header"``, from the ``"caller"``,
            or the events' ``"extent"``.
        progress: The fraction of the file decoded so far.
        expected_events: How many events the whole file holds, if it goes on as it has so far.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        sensor_size: Sequence[int] | None = None,
        columns: str | None = None,
        time_unit: str | None = None,
        origin: int = 0,
        group: str | None = None,
        max_disorder: int = 10_000,
    ) -> None:
        self.path = Path(path)
        with naming(self.path):
            if not max_disorder >= 0:
                raise EventFileError("the disorder allowed is negative", max_disorder=10_000)
            self._size = None if sensor_size is None else checked_size(sensor_size)
            self._source = open_source(self.path, TableOptions(columns, time_unit, origin, group))
            self.size_source: SizeSource = "caller" if self._size else "extent"
            if self._size is None and self._source.size is not None:
                self._size, self.size_source = checked_size(self._source.size), "header"
        self.format = self._source.format
        self.notes: tuple[str, ...] = ()
        self.progress = 0.0
        self.expected_events = 0
        self._max_disorder = max_disorder
        self._decoded: list[Block] | None = None

    @property
    def sensor_size(self) -> tuple[int, int, int]:
        """``(width, height, 2)``. The extent costs a pass over the file, unless one was made."""
        with naming(self.path):
            if self._size is None:
                self._measure_extent()
            if self._size is None:
                raise EventFileError(
                    "holds neither events nor a sensor size", sensor_size=(640, 480)
                )
        return (*self._size, 2)

    def __iter__(self) -> Iterator[np.ndarray]:
        clock, sorter = Clock(), Sorter(self._max_disorder)
        self.progress, count = 0.0, 0
        decoded, self._decoded = self._decoded, None
        with naming(self.path):
            for block in decoded or self._checked_blocks():
                self.progress, count = block.progress, count + len(block.events)
                self.expected_events = round(count / (block.progress or 1))
                in_order = clock.unwrap(block.events["t"], block.in_order)
                yield from sorter.push(block.events, in_order)
        self.progress = 1.0
        yield from sorter.flush()

    def _measure_extent(self) -> None:
        decoded, count = [], 0
        for block in self._checked_blocks():
            count += len(block.events)
            if count <= MOST_EVENTS_KEPT:
                decoded.append(block)
        self._decoded = decoded if count <= MOST_EVENTS_KEPT else None

    def _checked_blocks(self) -> Iterator[Block]:
        width = height = 0
        for block in self._source.blocks():
            if self._size is not None and not fits(block.extent, self._size):
                raise self._outside_sensor(block.extent, self._size)
            width, height = max(width, block.extent[0]), max(height, block.extent[1])
            if len(block.events):
                yield block
        if self._size is None and width:
            self._size = width, height

    def _outside_sensor(self, extent: Size, size: Size) -> EventFileError:
        remedies: dict[str, object] = {"sensor_size": tuple(map(max, extent, size))}
        if self._source.is_table and fits((extent[0] - 1, extent[1] - 1), size):
            remedies = {"origin": 1, **remedies}
        cause = f"{describe_overreach(extent, size)} that the {self.size_source} gives"
        return EventFileError(cause, **remedies)


def read(
    path: str | os.PathLike[str], *, sensor_size: Sequence[int] | None = None, **options: Any
) -> Recording:
    """Read a whole file. The options are those of :class:`Reader`."""
    reader = Reader(path, sensor_size=sensor_size, **options)
    events = join(reader)
    return Recording(events, reader.sensor_size, reader.format, reader.size_source)
