"""What a caller can say about a file that the file does not say itself."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np

from torchevdown.io._blocks import MAX_SIDE, Size
from torchevdown.io._errors import EventFileError

TIME_UNITS = ("s", "ms", "us", "ns")
MAX_DISORDER = 10_000


@dataclass(frozen=True)
class Options:
    """The arguments of `Reader`, checked."""

    sensor_size: Size | None = None
    columns: str | None = None
    time_unit: str | None = None
    origin: int | None = None
    group: str | None = None
    format: str | None = None
    max_disorder: int = MAX_DISORDER
    clock_resets: str = "error"

    def __post_init__(self) -> None:
        if self.time_unit not in (None, *TIME_UNITS):
            raise EventFileError(
                f"the time unit {self.time_unit!r} is none of {', '.join(TIME_UNITS)}",
                time_unit="us",
            )
        if self.origin not in (None, 0, 1):
            raise EventFileError(f"the origin {self.origin!r} is neither 0 nor 1", origin=1)
        if self.columns is not None and sorted(self.order.replace("_", "")) != sorted("xytp"):
            raise EventFileError(
                f"the columns {self.columns!r} must name x, y, t and p once each, "
                "with _ for a column to skip",
                columns="xytp",
            )
        if not (isinstance(self.max_disorder, Real) and self.max_disorder >= 0):
            raise EventFileError(
                f"the disorder allowed, {self.max_disorder!r}, is not a number from 0 up",
                max_disorder=MAX_DISORDER,
            )
        if self.clock_resets not in ("error", "join"):
            raise EventFileError(
                f"the rule for clock resets, {self.clock_resets!r}, is neither error nor join",
                clock_resets="join",
            )

    @property
    def order(self) -> str:
        """One letter a column, whether the caller wrote "xytp" or "x, y, t, p"."""
        return "".join(filter(str.isidentifier, "".join(self.columns or ""))).lower()


def checked_size(size: Sequence[int]) -> Size:
    """Width and height from `(width, height)` or tonic's `(width, height, 2)`."""
    sides = np.ravel(size).tolist()
    if sides[2:] in ([], [2]) and len(sides) >= 2:
        width, height = sides[:2]
        if all(isinstance(side, Integral) and 0 < int(side) <= MAX_SIDE for side in sides[:2]):
            return width, height
    raise EventFileError(
        f"the sensor size {size!r} is not a width and a height from 1 to {MAX_SIDE}",
        sensor_size=(640, 480),
    )


def in_group(names: Sequence[str], group: str | None) -> list[str]:
    """The paths that `group` names: itself, else those under it, else those that it is part of."""
    if not (wanted := str("" if group is None else group).strip("/")):
        return list(names)
    paths = {name: f"/{name.strip('/')}/" for name in names}
    part = f"/{wanted}/"
    return (
        [name for name, path in paths.items() if path == part]
        or [name for name, path in paths.items() if path.startswith(part)]
        or [name for name, path in paths.items() if part in path]
    )


def choose_recording(names: Sequence[str], group: str | None) -> str:
    """The one of a file's recordings that `group` names. There is at least one."""
    if len(chosen := in_group(names, group)) == 1:
        return chosen[0]
    listed = ", ".join(name or "/" for name in chosen or names)[:200]
    if chosen:
        raise EventFileError(
            f"holds several recordings ({listed})", group=max(chosen[:2], key=bool)
        )
    raise EventFileError(f"holds no events under {group!r}, only under {listed}", group=names[0])
