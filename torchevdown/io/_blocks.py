"""What a format hands to the reader."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from torchevdown.io._errors import EventFileError

EVENT_DTYPE = np.dtype([("x", "i2"), ("y", "i2"), ("t", "i8"), ("p", "?")])
BLOCK_EVENTS = 1 << 16  # 850 kB, which stays in cache
MAX_SIDE = 1 << 15
MAX_TIME = 1 << 53  # below this, a time survives a library that passes it through a float

Size = tuple[int, int]


class Block(NamedTuple):
    """Some events in file order, with the facts that spare the reader another pass over them."""

    events: np.ndarray
    extent: Size
    in_order: bool
    progress: float


class Source(NamedTuple):
    """A file whose header has been read. Each call of ``blocks`` decodes it from the start."""

    format: str
    size: Size | None
    blocks: Callable[[], Iterator[Block]]
    is_table: bool = False


def make_block(
    x: np.ndarray, y: np.ndarray, t: np.ndarray, p: np.ndarray, progress: float = 1.0
) -> Block:
    """Pack columns of whole numbers, refusing any value that the packing would change."""
    events = np.empty(len(t), EVENT_DTYPE)
    if not len(events):
        return Block(events, (0, 0), True, progress)
    width, height = _highest("x", x, 0, MAX_SIDE) + 1, _highest("y", y, 0, MAX_SIDE) + 1
    _highest("t", t, 1 - MAX_TIME, MAX_TIME)
    events["x"], events["y"], events["t"], events["p"] = x, y, t, p
    return Block(events, (width, height), not (t[1:] < t[:-1]).any(), progress)


def _highest(name: str, values: np.ndarray, start: int, stop: int) -> int:
    if values.dtype.kind not in "biuf":
        raise EventFileError(f"{name} holds {values.dtype}, not numbers")
    lowest, highest = values.min().item(), values.max().item()
    for value in (lowest, highest):
        if not start <= value < stop:
            raise EventFileError(f"{name} = {value} is outside the range {start} to {stop - 1}")
    if values.dtype.kind == "f" and (fractions := values[values != np.rint(values)]).size:
        raise EventFileError(f"{name} = {fractions[0]} is not a whole number")
    return int(highest)


def join(chunks: Iterable[np.ndarray]) -> np.ndarray:
    """Contiguous chunks of ``EVENT_DTYPE`` as one. NumPy copies bytes faster than records."""
    parts = (chunk.view(np.uint8) for chunk in chunks)
    return np.concatenate([np.empty(0, np.uint8), *parts]).view(EVENT_DTYPE)


def fits(extent: Size, size: Size) -> bool:
    return extent[0] <= size[0] and extent[1] <= size[1]


def describe_overreach(extent: Size, size: Size) -> str:
    return (
        f"events reach x = {extent[0] - 1} and y = {extent[1] - 1}, "
        f"outside the {size[0]}x{size[1]} sensor"
    )
