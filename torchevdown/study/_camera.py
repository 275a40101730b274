"""How close a downscaler comes to a camera that really has so few pixels, in simulation."""

from functools import lru_cache
from typing import Any

import numpy as np

from torchevdown._downscalers import Downscaler
from torchevdown._geometry import Geometry
from torchevdown.presets import build_downscaler
from torchevdown.study.measures import signed_count_correlation
from torchevdown.training._data_module import is_learned
from torchevdown.training.simulated import CLASSES, SIDE, film, scene

# Above those of the simulated data set, so that no downscaler was tuned on these scenes.
_FIRST_SEED = 10**8


def camera_correlation(downscaler: Downscaler, config: dict[str, Any], scenes: int) -> float | None:
    """The mean over `scenes`, or `None` for a crop or a downscaler tied to another sensor."""
    geometry = downscaler.geometry
    if scenes == 0 or (downscaler.grid.cell_of_pixel() < 0).any():
        return None
    if geometry.sensor_size != (SIDE, SIDE):
        if geometry.fovea or geometry.crop or geometry.target_size or is_learned(downscaler):
            return None
        tuned = downscaler.state_dict()
        downscaler = build_downscaler(config, (SIDE, SIDE))
        downscaler.load_state_dict(tuned)
    geometry, size = downscaler.geometry, (downscaler.grid.width, downscaler.grid.height)
    correlations = [
        signed_count_correlation(downscaler(_filmed(index)), _filmed(index, geometry), size)
        for index in range(scenes)
    ]
    return float(np.mean(correlations))


@lru_cache(maxsize=256)
def _filmed(index: int, geometry: Geometry | None = None) -> np.ndarray:
    light = scene(index % len(CLASSES), _FIRST_SEED + index)
    if geometry is None:
        return film(light, 2 * index)
    return film(light, 2 * index + 1, geometry.grid)  # Its noise is its own.
