"""Where a downscaler's cells lie, as one checked value."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from functools import cached_property
from numbers import Real
from typing import Any

from torchevdown._arguments import one_of, whole_number
from torchevdown._grid import (
    LONGEST_SIDE,
    Grid,
    Region,
    Size,
    as_pair,
    as_sensor_size,
    make_grid,
    placed,
)


@dataclass(frozen=True)
class Geometry:
    """The arguments that every downscaler takes. `Geometry.of` checks them."""

    sensor_size: Size | None
    factor: Size | None = None
    target_size: Size | None = None
    fovea: Region | None = None
    crop: Region | None = None
    fit: str = "stretch"

    @classmethod
    def of(
        cls, sensor_size: Any, factor: Any, target_size: Any, fovea: Any, crop: Any, fit: Any
    ) -> Geometry:
        if (factor is None) == (target_size is None):
            raise ValueError("give exactly one of factor and target_size")
        if isinstance(factor, Real | str):
            factor = (whole_number("factor", factor, 1, LONGEST_SIDE),) * 2
        if one_of("fit", fit, ("stretch", "crop")) == "crop" and target_size is None:
            raise ValueError('fit="crop" crops to the shape of target_size; give one, not a factor')
        sensor = None if sensor_size is None else as_sensor_size(sensor_size)
        geometry = cls(
            sensor,
            None if factor is None else as_pair("factor", factor),
            None if target_size is None else as_pair("target_size", target_size),
            None if fovea is None else _as_region("fovea", fovea, sensor),
            None if crop is None else _as_region("crop", crop, sensor),
            fit,
        )
        if sensor is not None:
            geometry._check_room(sensor)
        return geometry

    @cached_property
    def grid(self) -> Grid:
        if self.sensor_size is None:
            raise ValueError(
                "sensor_size=None takes the size from each whole sample, which only a plain call "
                "has; give sensor_size=(width, height)"
            )
        return self.grid_for(self.sensor_size)

    @property
    def keeps_pixels(self) -> bool:
        """Whether each pixel is its own cell."""
        return self.factor == (1, 1) and self.crop is None

    def grid_for(self, sensor_size: Size) -> Grid:
        x, y, width, height = self.region_of(sensor_size)
        fovea = self.fovea and (self.fovea[0] - x, self.fovea[1] - y, *self.fovea[2:])
        grid = make_grid((width, height), self.factor, self.target_size, fovea)
        return grid if (width, height) == sensor_size else placed(grid, sensor_size, x, y)

    def region_of(self, sensor_size: Size) -> Region:
        """The part of a sensor that has cells."""
        x, y, width, height = self.crop or (0, 0, *sensor_size)
        if self.fit != "crop" or self.target_size is None:
            return x, y, width, height
        across, down = self.target_size
        new_width = min(width, max(1, round(height * across / down)))
        new_height = min(height, max(1, round(width * down / across)))
        return x + (width - new_width) // 2, y + (height - new_height) // 2, new_width, new_height

    def arguments(self) -> dict[str, Any]:
        """Those that were given, as a constructor takes them."""
        values = {f.name: v for f in fields(self) if (v := getattr(self, f.name)) != f.default}
        return values | {"sensor_size": self.sensor_size and (*self.sensor_size, 2)}

    def _check_room(self, sensor_size: Size) -> None:
        region = self.region_of(sensor_size)
        if self.target_size and any(map(int.__gt__, self.target_size, region[2:], strict=True)):
            place = "sensor" if region[2:] == sensor_size else "crop"
            raise ValueError(
                f"target_size {self.target_size} is larger than the {place} {region[2:]}"
            )
        if self.fovea:
            if not _holds(region, self.fovea):
                raise ValueError(
                    f"the fovea {self.fovea} reaches outside the crop {region}; both are "
                    "(x, y, width, height) on the sensor"
                )
            self.grid_for(sensor_size)  # Refuses a target_size with no room for the fovea.


def _as_region(name: str, value: Any, sensor_size: Size | None) -> Region:
    values = tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else ()
    if len(values) != 4:
        raise ValueError(f"{name} must be (x, y, width, height), got {value!r}")
    if sensor_size is None:
        raise ValueError(f"a {name} is a place on the sensor; give sensor_size=(width, height)")
    x, y = (whole_number(f"the {name}'s x and y", start, 0, LONGEST_SIDE) for start in values[:2])
    region = x, y, *as_pair(f"the {name}", values[2:])
    if not _holds((0, 0, *sensor_size), region):
        raise ValueError(
            f"the {name} {region}, which is (x, y, width, height), reaches outside the "
            f"{sensor_size[0]}x{sensor_size[1]} sensor"
        )
    return region


def _holds(outer: Region, inner: Region) -> bool:
    return all(
        outer[axis] <= inner[axis] <= outer[axis] + outer[axis + 2] - inner[axis + 2]
        for axis in (0, 1)
    )
