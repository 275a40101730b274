"""What a caller can say about a file that the file does not say itself."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from torchevdown.io._blocks import MAX_SIDE, Size
from torchevdown.io._errors import EventFileError

TIME_UNITS = ("s", "ms", "us", "ns")


@dataclass(frozen=True)
class TableOptions:
    """Options for the formats with no fixed layout: text, NumPy and HDF5."""

    columns: str | None = None
    time_unit: str | None = None
    origin: int = 0
    group: str | None = None

    def __post_init__(self) -> None:
        if self.time_unit not in (None, *TIME_UNITS):
            raise EventFileError(
                f"the time unit {self.time_unit!r} is none of {', '.join(TIME_UNITS)}",
                time_unit="us",
            )
        if self.origin not in (0, 1):
            raise EventFileError(f"the origin {self.origin!r} is neither 0 nor 1", origin=1)
        if self.columns is not None and sorted(self.order.replace("_", "")) != sorted("xytp"):
            raise EventFileError(
                f"the columns {self.columns!r} must name x, y, t and p once each, "
                "with _ for a column to skip",
                columns="xytp",
            )

    @property
    def order(self) -> str:
        """One letter a column, whether the caller wrote "xytp" or "x, y, t, p"."""
        return "".join(filter(str.isidentifier, "".join(self.columns or ""))).lower()


def checked_size(size: Sequence[int]) -> Size:
    """Width and height from ``(width, height)`` or tonic's ``(width, height, 2)``."""
    sides = np.ravel(size).tolist()
    if sides[2:] in ([], [2]) and len(sides) >= 2:
        width, height = sides[:2]
        if all(isinstance(side, Integral) and 0 < int(side) <= MAX_SIDE for side in sides[:2]):
            return width, height
    raise EventFileError(
        f"the sensor size {size!r} is not a width and a height from 1 to {MAX_SIDE}",
        sensor_size=(640, 480),
    )
