"""Reading a file, in chunks or whole."""

import math
import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from torchevdown.io._blocks import Block, Findings, Size, Storage, as_coordinates, fits, join
from torchevdown.io._disorder import explain_disorder
from torchevdown.io._errors import EventFileError, EventFileWarning, Note, counted, naming
from torchevdown.io._formats import open_decoder
from torchevdown.io._options import MAX_DISORDER, Options, checked_size
from torchevdown.io._ordering import Clock, Sorter, TooLate
from torchevdown.io._sensor import Extent, allowance, may_count_from_one, on_sensor, refuse_strays

SizeSource = Literal["header", "caller", "extent"]
# A file of up to this many events is decoded once, even if its extent must be found first.
MOST_EVENTS_KEPT = 1 << 21


@dataclass(frozen=True, eq=False)
class Recording:
    """A whole file, as `read` gives it.

    Attributes:
        events: A structured array of `EVENT_DTYPE`, in time order.
        sensor_size, format, size_source, notes, extras, dropped_events, is_cut: As for `Reader`.
    """

    events: np.ndarray
    sensor_size: tuple[int, int, int]
    format: str
    size_source: SizeSource
    notes: tuple[str, ...] = ()
    extras: tuple[str, ...] = ()
    dropped_events: int = 0
    is_cut: bool = False


class Reader:
    """Iterates over a file's events, in bounded memory.

    Each chunk is a non-empty array of `EVENT_DTYPE` that the caller may keep. Times are in
    microseconds and never go back; pixel (0, 0) is at the top left. A reader can be iterated
    again, and on any thread, but by one thread at a time.

    Args:
        path: The file, or the folder of a ROS 2 bag.
        sensor_size: `(width, height)` or `(width, height, 2)`, in place of the file's.
        columns: The order of a table's columns, such as `"xytp"`; `_` skips one.
        time_unit: `"s"`, `"ms"`, `"us"` or `"ns"`, for a table's times.
        origin: 1 if a table counts pixels from 1. By default only MATLAB files do.
        group: Which recording to read, if the file holds several: a group, a camera or a topic.
        format: The format, such as `"evt2"`, in place of what the suffix and the header say.
        max_disorder: How many microseconds late an event may be, and still be put in order.
        clock_resets: `"join"` carries time on where it goes back by more than `max_disorder`.

    Attributes:
        format: The format's name, such as `"EVT3"`.
        size_source: Whether `sensor_size` is from the `"header"`, from the `"caller"`, or the
            events' `"extent"`.
        progress: The fraction of the file decoded so far.
        expected_events: How many events the whole file holds, if it goes on as it has so far.

    Raises:
        NotEvents: The file is sound, but holds no recording.
        EventFileError: An option is not valid, or the file cannot be read. Iterating raises it too.

    Warns:
        EventFileWarning: At the end of a file that was cut off, or from which events were dropped.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        sensor_size: Sequence[int] | None = None,
        columns: str | None = None,
        time_unit: str | None = None,
        origin: int | None = None,
        group: str | None = None,
        format: str | None = None,
        max_disorder: int = MAX_DISORDER,
        clock_resets: Literal["error", "join"] = "error",
    ) -> None:
        self.path = Path(path)
        with naming(self.path):
            self._size = None if sensor_size is None else checked_size(sensor_size)
            self._options = Options(
                self._size, columns, time_unit, origin, group, format, max_disorder, clock_resets
            )
            self._decoder = open_decoder(self.path, self._options)
            self.size_source: SizeSource = "caller" if self._size else "extent"
            # Some writers put 0x0 for a size that they do not know.
            if self._size is None and self._decoder.size is not None and all(self._decoder.size):
                self._size, self.size_source = checked_size(self._decoder.size), "header"
        self.format = self._decoder.format
        self.progress = 0.0
        self.expected_events = 0
        self._findings = Findings()
        self._was_read = False
        self._has_few_strays = False
        self._decoded: tuple[list[Block], Findings] | None = None

    @property
    def sensor_size(self) -> tuple[int, int, int]:
        """`(width, height, 2)`. If nobody states it, its first use costs a pass over the file."""
        if self._size is None:
            self._measure_extent(MOST_EVENTS_KEPT)
        if self._size is None:
            with naming(self.path):
                raise EventFileError(
                    "holds neither events nor a sensor size", sensor_size=(640, 480)
                )
        return (*self._size, 2)

    @property
    def storage(self) -> Storage | None:
        """How a NumPy or HDF5 file holds its table, for an output that keeps the same layout."""
        return self._decoder.storage

    @property
    def dropped_events(self) -> int:
        """How many events have been dropped for lying off the sensor."""
        return self._findings.dropped_events

    @property
    def is_cut(self) -> bool:
        """Whether the file has been found to be cut off, as by a crash."""
        return self._findings.cut is not None

    @property
    def extras(self) -> tuple[str, ...]:
        """What else the file holds, such as `"4 frames"`. Counts come once it has been read."""
        if not self._was_read:
            return (*self._decoder.declared_extras, *self._decoder.extras)
        counts = sorted((+self._findings.extras).items())
        return (*(counted(count, noun) for noun, count in counts), *self._decoder.extras)

    @property
    def notes(self) -> tuple[str, ...]:
        """Sentences on what was assumed, dropped or left out. A whole pass completes them."""
        return tuple(note.worded(as_flag=False) for note in self._notes())

    @property
    def notes_for_command_line(self) -> tuple[str, ...]:
        """`notes`, with options spelled as flags."""
        return tuple(note.worded(as_flag=True) for note in self._notes())

    def __iter__(self) -> Iterator[np.ndarray]:
        if self._size is None:
            self._measure_extent(MOST_EVENTS_KEPT)
        blocks: Iterable[Block]
        if self._decoded is None:
            blocks = self._decoder.blocks(findings := Findings())
        else:
            (blocks, findings), self._decoded = self._decoded, None
        if not self._was_read:
            self._findings = findings
        clock, sorter = self._clock(), Sorter(self._options.max_disorder)
        self.progress, count = 0.0, 0
        with naming(self.path):
            try:
                for block in self._without_strays(blocks, findings):
                    self.progress, count = block.progress, count + len(block.events)
                    self.expected_events = round(count / (block.progress or 1))
                    in_order = clock.correct(block.events["t"], block.in_order)
                    findings.clock_resets = clock.resets
                    yield from sorter.push(block.events, in_order)
            except TooLate:
                raise self._disorder_error() from None
        self.progress = 1.0
        is_first_pass, self._was_read, self._findings = not self._was_read, True, findings
        if is_first_pass and (losses := self._losses()):
            warnings.warn(f"{self.path} {'; '.join(losses)}", EventFileWarning, stacklevel=2)
        yield from sorter.flush()

    def _clock(self) -> Clock:
        options = self._options
        return Clock(options.max_disorder if options.clock_resets == "join" else None)

    def _disorder_error(self) -> EventFileError:
        findings = Findings()
        blocks = self._without_strays(self._decoder.blocks(findings), findings)
        allowed = self._options.max_disorder
        return explain_disorder(blocks, self._clock(), allowed, self._decoder.is_table)

    def _measure_extent(self, most_kept: float) -> None:
        extent, findings, kept = Extent(), Findings(), []
        with naming(self.path):
            if self._decoder.pixels is not None and most_kept < math.inf:
                for pixels in self._decoder.pixels():
                    (x, width), (y, height) = map(as_coordinates, "xy", pixels, strict=True)
                    extent.add(x, y, (width, height))
            else:
                for block in self._decoder.blocks(findings):
                    extent.add(block.events["x"], block.events["y"], block.extent)
                    if extent.events <= most_kept:
                        kept.append(block)
                _check_words(findings)
                self._decoded = (kept, findings) if extent.events <= most_kept else None
            self._size = extent.size()
            if extent.events and self._size is None:
                raise EventFileError("is corrupt: every event has a coordinate that no sensor has")

    def _without_strays(self, blocks: Iterable[Block], findings: Findings) -> Iterator[Block]:
        size, seen = self._size or (0, 0), 0
        for block in blocks:
            seen += len(block.events)
            if not fits(block.extent, size):
                events = on_sensor(block.events, size)
                findings.dropped_events += len(block.events) - len(events)
                block = block._replace(events=events)
            is_suspect = findings.unknown_words > allowance(findings.words) or (
                findings.dropped_events > (0 if may_count_from_one(findings) else allowance(seen))
            )
            if is_suspect and not self._has_few_strays:
                self._check_strays(size)
            if len(block.events):
                yield block
        _check_words(findings)

    def _check_strays(self, size: Size) -> None:
        """The allowance grows with the file, so only a whole pass shows if there are too many."""
        extent, findings, strays, is_one_past = Extent(), Findings(), 0, True
        for block in self._decoder.blocks(findings):
            extent.add(block.events["x"], block.events["y"], block.extent)
            if not fits(block.extent, size):
                strays += len(block.events) - len(on_sensor(block.events, size))
                is_one_past &= fits(block.extent, (size[0] + 1, size[1] + 1))
        _check_words(findings)
        from_one = bool(strays) and is_one_past and may_count_from_one(findings)
        if from_one or strays > allowance(extent.events):
            refuse_strays(strays, extent, size, self.size_source, self._decoder.size, from_one)
        self._has_few_strays = True

    def _losses(self) -> list[str]:
        findings, losses = self._findings, []
        if findings.dropped_events and self._size:
            losses.append(
                f"has {counted(findings.dropped_events, 'event')} outside the "
                f"{self._size[0]}x{self._size[1]} sensor: dropped"
            )
        if findings.unknown_words:
            losses.append(f"has {counted(findings.unknown_words, 'unknown word')}: skipped")
        if findings.cut:
            losses.append(f"was cut off, as by a crash ({findings.cut}): read its whole records")
        return losses

    def _notes(self) -> list[Note]:
        findings = self._findings
        notes = [*self._decoder.notes, *map(Note, self._losses())]
        if findings.unplaced_words:
            words = counted(findings.unplaced_words, "event word")
            notes.append(Note(f"starts with {words} whose time or row is not given: skipped"))
        if findings.clock_resets:
            resets = counted(findings.clock_resets, "clock reset")
            notes.append(Note(f"has {resets}: joined its parts end to end"))
        if self._was_read and findings.lowest == (1, 1):
            notes.append(Note("may count pixels from 1, since none is 0: took 0", "origin"))
        if extras := self.extras:
            notes.append(Note(f"also holds {', '.join(extras)}: left out"))
        return notes


def _check_words(findings: Findings) -> None:
    if findings.unknown_words > allowance(findings.words):
        raise EventFileError(
            f"is corrupt, or in another format: {findings.unknown_words:,} of its "
            f"{findings.words:,} words are unknown"
        )


def read(
    path: str | os.PathLike[str],
    *,
    sensor_size: Sequence[int] | None = None,
    columns: str | None = None,
    time_unit: str | None = None,
    origin: int | None = None,
    group: str | None = None,
    format: str | None = None,
    max_disorder: int = MAX_DISORDER,
    clock_resets: Literal["error", "join"] = "error",
) -> Recording:
    """Read a whole file.

    Args:
        path: The file, or the folder of a ROS 2 bag.
        sensor_size: `(width, height)` or `(width, height, 2)`, in place of the file's.
        columns: The order of a table's columns, such as `"xytp"`; `_` skips one.
        time_unit: `"s"`, `"ms"`, `"us"` or `"ns"`, for a table's times.
        origin: 1 if a table counts pixels from 1. By default only MATLAB files do.
        group: Which recording to read, if the file holds several: a group, a camera or a topic.
        format: The format, such as `"evt2"`, in place of what the suffix and the header say.
        max_disorder: How many microseconds late an event may be, and still be put in order.
        clock_resets: `"join"` carries time on where it goes back by more than `max_disorder`.

    Returns:
        The events in time order, the sensor's size, and notes on what was assumed or left out.

    Raises:
        NotEvents: The file is sound, but holds no recording.
        EventFileError: An option is not valid, or the file cannot be read.

    Warns:
        EventFileWarning: The file was cut off, or events were dropped from it.
    """
    reader = Reader(
        path, sensor_size=sensor_size, columns=columns, time_unit=time_unit, origin=origin,
        group=group, format=format, max_disorder=max_disorder, clock_resets=clock_resets,
    )  # fmt: skip
    if reader.size_source == "extent":
        reader._measure_extent(math.inf)
    events = join(reader)
    return Recording(
        events, reader.sensor_size, reader.format, reader.size_source,
        reader.notes, reader.extras, reader.dropped_events, reader.is_cut,
    )  # fmt: skip
