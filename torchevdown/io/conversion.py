"""Downscaling from file to file."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from dataclasses import astuple, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from torchevdown.io._blocks import fits, join
from torchevdown.io._errors import EventFileError, naming
from torchevdown.io._reader import Reader
from torchevdown.io.memory import available_memory
from torchevdown.io.writer import Writer

if TYPE_CHECKING:
    from torchevdown.downscalers.base import Downscaler

# The events (13 bytes), their copy while they are joined or sorted by cell, and an output.
OFFLINE_BYTES_PER_EVENT = 40


@dataclass
class Conversion:
    """What was converted. `duration` is the input's span in microseconds. Conversions add up."""

    events_in: int = 0
    events_out: int = 0
    duration: int = 0

    def __add__(self, other: Conversion) -> Conversion:
        return Conversion(*map(int.__add__, astuple(self), astuple(other)))


def downscale_file(
    source: Reader | str | os.PathLike[str],
    destination: str | os.PathLike[str],
    down: Downscaler,
    *,
    progress: Callable[[float], object] | None = None,
    **options: Any,
) -> Conversion:
    """Write `down(read(source).events)`, in bounded memory if the method streams.

    One that does not raises `MemoryError` as soon as the file shows itself too large.

    Args:
        source: A file, or a `Reader` of one.
        destination: The output. Its suffix gives the format.
        down: A downscaler with a `sensor_size`.
        progress: Called now and then with the fraction of the input that has been read.
        options: Those of `Writer`, such as `overwrite=True`.
    """
    size, output_size = down.sensor_size, down.output_size
    if size is None or output_size is None:
        raise ValueError("a file needs a fixed size: make the downscaler with reader.sensor_size")
    reader = source if isinstance(source, Reader) else Reader(source)
    if reader.size_source != "extent" and not fits(reader.sensor_size[:2], size[:2]):
        with naming(reader.path):
            raise EventFileError(
                f"its sensor, {reader.sensor_size}, exceeds the downscaler's {size}"
            )
    conversion = Conversion()

    def chunks() -> Iterator[np.ndarray]:
        first = None
        for chunk in reader:
            first = int(chunk["t"][0]) if first is None else first
            conversion.events_in += len(chunk)
            conversion.duration = int(chunk["t"][-1]) - first
            yield chunk
            if progress is not None:
                progress(reader.progress)

    with Writer(destination, output_size, source=reader.path, **options) as writer:
        for events in _outputs(down, chunks(), reader):
            writer.write(events)
            conversion.events_out += len(events)
    return conversion


def _outputs(down: Downscaler, chunks: Iterator[np.ndarray], reader: Reader) -> Iterator[Any]:
    try:
        stream = down.stream()
    except ValueError:  # If the cause is a bad setting instead, the call says so.
        stream = None
    if stream is None:
        yield down(join(_while_memory_suffices(chunks, reader)))
    else:
        yield from map(stream.push, chunks)
        yield stream.flush()


def _while_memory_suffices(chunks: Iterator[np.ndarray], reader: Reader) -> Iterator[np.ndarray]:
    available = available_memory()
    for chunk in chunks:
        if (needed := reader.expected_events * OFFLINE_BYTES_PER_EVENT) > available:
            raise MemoryError(
                f"{reader.path}: this method holds the whole recording, and needs about "
                f"{needed / 1e6:,.0f} MB for it, but {available / 1e6:,.0f} MB are "
                "available; choose a method that streams, such as luminance_linear_live"
            )
        yield chunk
