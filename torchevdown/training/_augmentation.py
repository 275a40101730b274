"""Random shifts, rotations and scalings of a sample's events, applied before the downscaler."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from torchevdown._arguments import number, whole_number
from torchevdown._grid import Size
from torchevdown._kernels.compiler import kernel


@dataclass(frozen=True)
class Augmentation:
    """The largest `shift` and `scale` are shares of the sensor, and `rotate` is in degrees.

    Each sample gets a new transform after `every` epochs.
    """

    shift: float
    rotate: float
    scale: float
    every: int

    @classmethod
    def from_config(cls, config: Any) -> Self | None:
        """`None` where the config would leave every event in place."""
        if not config:
            return None
        if not isinstance(config, Mapping):
            raise ValueError("data.augment must be null, or hold shift, rotate, scale and every")
        limits = {"shift": 0.5, "rotate": 180, "scale": 0.9}
        sizes = {k: number(f"data.augment.{k}", config.get(k, 0), 0, v) for k, v in limits.items()}
        every = whole_number("data.augment.every", config.get("every", 1), 1, 10**6)
        return cls(**sizes, every=every) if any(sizes.values()) else None

    def __call__(self, events: np.ndarray, sensor_size: Size, seed: Sequence[int]) -> np.ndarray:
        """A moved copy, without the events that leave the sensor."""
        across, down, turn, zoom = np.random.default_rng(seed).uniform(-1, 1, 4).tolist()
        angle, scale = math.radians(turn * self.rotate), 1 + zoom * self.scale
        width, height = sensor_size
        shift = across * self.shift * width, down * self.shift * height
        moved = np.empty_like(events)
        cos, sin = scale * math.cos(angle), scale * math.sin(angle)
        return moved[: _move(events, moved, width, height, cos, sin, *shift)]


@kernel
def _move(
    events: np.ndarray,
    moved: np.ndarray,
    width: int,
    height: int,
    cos: float,
    sin: float,
    shift_x: float,
    shift_y: float,
) -> int:
    count = 0
    for i in range(len(events)):
        # From the sensor's middle to the pixel's.
        x, y = events[i]["x"] + (1 - width) / 2, events[i]["y"] + (1 - height) / 2
        new_x = cos * x - sin * y + width / 2 + shift_x
        new_y = sin * x + cos * y + height / 2 + shift_y
        if 0 <= new_x < width and 0 <= new_y < height:
            moved[count] = events[i]
            moved[count]["x"], moved[count]["y"] = int(new_x), int(new_y)
            count += 1
    return count
