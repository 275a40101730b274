"""What a format hands to the reader."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from torchevdown._events import TONIC_DTYPE as EVENT_DTYPE
from torchevdown._grid import LONGEST_SIDE as MAX_SIDE
from torchevdown._grid import Size
from torchevdown.io._errors import EventFileError, Note

BLOCK_EVENTS = 1 << 16  # 850 kB, which stays in cache
MAX_TIME = 1 << 53  # below this, a time survives a library that passes it through a float


class Block(NamedTuple):
    """Some events in file order, with the facts that spare the reader another pass over them.

    `extent` takes coordinates as unsigned, so that a negative one lies outside every sensor.
    """

    events: np.ndarray
    extent: Size
    in_order: bool
    progress: float


@dataclass
class Findings:
    """What one pass over a file has met besides its events."""

    extras: Counter[str] = field(default_factory=Counter)  # by a singular noun, such as "frame"
    words: int = 0
    unknown_words: int = 0
    unplaced_words: int = 0  # of events that come before the stream has given their time or row
    cut: str | None = None  # how the file shows that it was cut off
    lowest: Size | None = None  # the least x and y of a table that does not state its origin
    clock_resets: int = 0
    dropped_events: int = 0


class Storage(NamedTuple):
    """How a NumPy or HDF5 file holds its table, so that an output can hold one the same way."""

    arrays: tuple[str, ...]  # the paths of x, y, t and p, or of the one array with all four
    indices: Sequence[int]  # the column or field of each, in that one array
    time_unit: str
    time_offset: int  # in microseconds
    offset_name: str | None  # the path of the array that gave it
    off_value: int
    origin: int
    transposed: bool


class Decoder(NamedTuple):
    """A file whose header has been read. Each call of `blocks` decodes it from the start."""

    format: str
    size: Size | None
    blocks: Callable[[Findings], Iterator[Block]]  # none of which is empty
    is_table: bool = False
    notes: tuple[Note, ...] = ()
    extras: tuple[str, ...] = ()
    declared_extras: tuple[str, ...] = ()  # those that a pass counts, or finds to be absent
    pixels: Callable[[], Iterator[tuple[np.ndarray, np.ndarray]]] | None = None  # x and y alone
    storage: Storage | None = None


def make_block(
    x: np.ndarray, y: np.ndarray, t: np.ndarray, p: np.ndarray, progress: float = 1.0
) -> Block:
    """Pack columns of whole numbers that are not empty. The times are within `MAX_TIME`."""
    (x, width), (y, height) = as_coordinates("x", x), as_coordinates("y", y)
    events = np.empty(len(t), EVENT_DTYPE)
    events["x"], events["y"], events["t"], events["p"] = x, y, t, p
    return Block(events, (width, height), not (t[1:] < t[:-1]).any(), progress)


def as_coordinates(name: str, values: np.ndarray) -> tuple[np.ndarray, int]:
    """The values as int16, with -1 for one that no sensor has, and their extent."""
    values = np.ascontiguousarray(values)
    if (
        values.dtype.kind == "f"
        and (is_odd := (values != np.rint(values)) | np.isinf(values)).any()
    ):
        raise EventFileError(f"{name} = {values[is_odd][0]} is not a whole number")
    highest = values.max().item()
    if highest >= MAX_SIDE or (values.dtype.kind != "u" and values.min() < 0):
        wide = values.astype(np.float64)
        return np.where((wide < 0) | (wide >= MAX_SIDE), -1, wide).astype(np.int16), 2 * MAX_SIDE
    narrow = values.view(np.int16) if values.dtype == np.uint16 else values
    return narrow.astype(np.int16, copy=False), int(highest) + 1


def check_times(lowest: float, highest: float) -> None:
    for time in (lowest, highest):
        if not abs(time) < MAX_TIME:
            raise EventFileError(f"the time {time} us is not a number within 285 years of zero")


def join(chunks: Iterable[np.ndarray]) -> np.ndarray:
    """Contiguous chunks of `EVENT_DTYPE` as one. NumPy copies bytes faster than records."""
    parts = (chunk.view(np.uint8) for chunk in chunks)
    return np.concatenate([np.empty(0, np.uint8), *parts]).view(EVENT_DTYPE)


def fits(extent: Size, size: Size) -> bool:
    return extent[0] <= size[0] and extent[1] <= size[1]
