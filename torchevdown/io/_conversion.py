"""Downscaling from file to file."""

from __future__ import annotations

import os
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from torchevdown.errors import CannotStream
from torchevdown.io._blocks import EVENT_DTYPE, fits, join
from torchevdown.io._destination import Destination
from torchevdown.io._errors import EventFileError, naming
from torchevdown.io._overlap import run_ahead
from torchevdown.io._reader import Reader
from torchevdown.io._resources import available_memory
from torchevdown.io._sinks import sink_class
from torchevdown.io._sinks.layout import Template, TimesDoNotFit
from torchevdown.io._writer import Encoder, template_for

if TYPE_CHECKING:
    from torchevdown._streams import Stream
    from torchevdown.methods import Method

Progress = Callable[[float], object]
# Events, and the fraction of the file that had been read when they came.
_Chunk = tuple[np.ndarray, float]


@dataclass
class Conversion:
    """What was converted. Conversions add up.

    Args:
        events_in: How many events were read.
        events_out: How many were written.
        duration: The input's span in microseconds.
    """

    events_in: int = 0
    events_out: int = 0
    duration: int = 0

    def __add__(self, other: Conversion) -> Conversion:
        return Conversion(
            self.events_in + other.events_in,
            self.events_out + other.events_out,
            self.duration + other.duration,
        )


def downscale_file(
    source: Reader | str | os.PathLike[str],
    destination: str | os.PathLike[str],
    down: Method,
    *,
    overwrite: bool = False,
    progress: Progress | None = None,
    on_complete: Callable[[Path], object] | None = None,
) -> Conversion:
    """Write ``down(read(source).events)``, in bounded memory if the method streams.

    An HDF5 or ``.npy`` output of a file of the same format keeps that file's layout. Reading,
    downscaling and writing overlap, on threads that end with the call.

    Args:
        source: A file, or a ``Reader`` of one.
        destination: The output. Its suffix gives the format. It appears complete or not at all.
        down: A downscaler with a ``sensor_size``.
        overwrite: Whether an existing file may be replaced. The input never is.
        progress: Called now and then with the fraction of the input that has been read.
        on_complete: Called with the finished ``.partial`` file, just before it takes its name.

    Returns:
        The counts of events, and the input's span.

    Raises:
        EventFileError: The input cannot be read or exceeds the downscaler's sensor, or the output
            cannot be written.
        MemoryError: The method needs the whole recording, and it will not fit. This is raised as
            soon as the file shows its length.
        ValueError: ``down`` has no ``sensor_size``.
    """
    if down.sensor_size is None:
        raise ValueError("a file needs a fixed size: make the downscaler with reader.sensor_size")
    reader = source if isinstance(source, Reader) else Reader(source)
    if reader.size_source != "extent" and not fits(reader.sensor_size[:2], down.grid.sensor_size):
        with naming(reader.path):
            raise EventFileError(
                f"its sensor, {reader.sensor_size}, exceeds the downscaler's {down.sensor_size}"
            )
    path = Path(destination)
    with checked_destination(path, overwrite, reader.path).writing() as partial:
        conversion = convert(reader, path, partial, down, progress)
        if on_complete is not None:
            on_complete(partial)
    return conversion


def checked_destination(path: Path, overwrite: bool, source: Path) -> Destination:
    with naming(path):
        sink_class(path.suffix)
    return Destination(path, overwrite, source)


def convert(
    reader: Reader,
    path: Path,
    partial: Path,
    down: Method,
    progress: Progress | None = None,
    memory_share: float = 1.0,
) -> Conversion:
    """Write to ``partial`` what is to become ``path``."""
    size = down.grid.width, down.grid.height

    def attempt(template: Template | None) -> Conversion:
        conversion = Conversion()
        outputs = downscaled(reader, down, conversion, progress, memory_share)
        with Encoder(path, partial, size, template) as encoder, closing(outputs):
            for events in outputs:
                encoder.write(events)
        return conversion

    template = template_for(reader, path)
    try:
        return attempt(template)
    except TimesDoNotFit:
        # Only the events show whether a method makes times that the input's type lacks.
        return attempt(template and template._replace(wide_times=True))


def downscaled(
    reader: Reader,
    down: Method,
    conversion: Conversion,
    progress: Progress | None = None,
    memory_share: float = 1.0,
) -> Generator[np.ndarray]:
    """The output for a whole file, in chunks, counted in ``conversion``. Close it to stop early."""
    report = progress or (lambda _: None)
    chunks = _counted(reader, conversion)
    start = list(islice(chunks, 2))
    with ExitStack() as threads:
        outputs: Iterable[_Chunk]
        if len(start) < 2:  # For a small file, a stream and threads cost more than the work.
            outputs = [(down(events), 1.0) for events, _ in start]
        else:
            chunks = chain(start, threads.enter_context(closing(run_ahead(chunks))))
            try:
                pushes = _pushed(down.stream(), chunks)
            except CannotStream:
                memory = available_memory() * memory_share
                outputs = [(down(join(_while_it_fits(chunks, reader, down, memory, report))), 1.0)]
            else:
                outputs = threads.enter_context(closing(run_ahead(pushes)))
        for events, fraction in outputs:
            conversion.events_out += len(events)
            yield events
            report(fraction)


def _counted(reader: Reader, conversion: Conversion) -> Iterator[_Chunk]:
    first = None
    for events in reader:
        times = events["t"]
        first = int(times[0]) if first is None else first
        conversion.events_in += len(times)
        conversion.duration = int(times[-1]) - first
        yield events, reader.progress


def _pushed(stream: Stream, chunks: Iterable[_Chunk]) -> Iterator[_Chunk]:
    for events, fraction in chunks:
        yield stream.push(events), fraction
    yield stream.flush(), 1.0


def _while_it_fits(
    chunks: Iterable[_Chunk], reader: Reader, down: Method, memory: float, report: Progress
) -> Iterator[np.ndarray]:
    for events, fraction in chunks:
        count = reader.expected_events
        # Freed chunks need not go back to the system, so they count beside their joined copy.
        if (needed := 2 * count * EVENT_DTYPE.itemsize + down.bytes_needed(count)) > memory:
            raise MemoryError(
                f"{reader.path}: this method holds the whole recording, and needs about "
                f"{needed / 1e6:,.0f} MB for it, but {memory / 1e6:,.0f} MB are "
                "available; choose a method that streams, such as luminance_linear_live"
            )
        report(fraction)
        yield events
