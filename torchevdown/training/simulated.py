"""Simulated gestures: a textured hand before a textured wall, seen by eventcv's camera model."""

from functools import lru_cache

import eventcv
import numpy as np

from torchevdown._arguments import whole_number
from torchevdown._events import TONIC_DTYPE
from torchevdown._grid import Grid
from torchevdown.training._eventcv import no_thread_pool

__all__ = ["SimulatedGestures", "film", "scene"]

SIDE = 64
DURATION_MS = 300
_FRAME_MS = 6
CLASSES = (
    "swipe right", "swipe down", "swipe left", "swipe up",
    "circle clockwise", "circle anticlockwise", "push", "pull",
)  # fmt: skip


def _path(label: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The hand's centre, as x + iy, and its radius in each frame."""
    time = np.linspace(-1, 1, DURATION_MS // _FRAME_MS + 1)
    progress = time + rng.uniform(-0.25, 0.25) * (1 - time**2)
    centre = complex(*rng.normal(SIDE / 2, 3.5, 2)) + 0 * time
    radius = rng.uniform(5, 8) + 0 * time
    tremor = rng.normal(0, 1.2, 2) @ [1, 1j] * np.sin(rng.uniform(3, 7) * time + rng.uniform(0, 6))
    if label < 4:
        heading = np.exp(1j * (label * np.pi / 2 + rng.normal(0, 0.3)))
        centre += heading * rng.uniform(7, 16) * progress
    elif label < 6:
        turn = (1 if label == 4 else -1) * rng.uniform(0.7, 1.1) * np.pi * progress
        centre += rng.uniform(6, 12) * np.exp(1j * (turn + rng.uniform(0, 2 * np.pi)))
    else:
        radius *= 1.2 * rng.uniform(1.2, 1.6) ** (progress if label == 6 else -progress)
    return centre + tremor, radius


def scene(label: int, seed: int) -> np.ndarray:
    """Draw one gesture.

    Args:
        label: An index into `SimulatedGestures.classes`.
        seed: Decides the path, the hand and the wall.

    Returns:
        Linear light from 0 to 1, `[frames, 64, 64]`, with a frame every 6 ms.
    """
    rng = np.random.default_rng([label, seed])
    centre, radius = _path(label, rng)
    pixels = np.arange(SIDE)
    x = ((pixels - centre.real[:, None]) / radius[:, None]).astype(np.float32)[:, None, :]
    y = ((pixels - centre.imag[:, None]) / radius[:, None]).astype(np.float32)[:, :, None]
    cover = np.clip(3 - 3 * (x * x * rng.uniform(0.7, 1.4) + y * y), 0, 1)
    hand = rng.uniform(0.35, 0.6) * (1 + 0.25 * np.sin(rng.uniform(3, 8) * x) * np.cos(3 * y))
    # The wall sways a little, as it does before a hand-held camera.
    sway = (
        rng.normal(0, 0.8, (2, 1, 1)) * np.sin(np.linspace(0, rng.uniform(3, 9), len(x)))[:, None]
    )
    waves = np.sin(
        rng.uniform(0.3, 0.9, (2, 1, 1)) * (pixels + sway) + rng.uniform(0, 6, (2, 1, 1))
    )
    across, down = waves.astype(np.float32)
    wall = rng.uniform(0.1, 0.2) * (1 + 0.4 * across[:, None, :] * down[:, :, None])
    return wall + cover * (hand - wall)


def film(light: np.ndarray, seed: int, grid: Grid | None = None) -> np.ndarray:
    """Film a scene with a simulated event camera.

    Args:
        light: As `scene` gives it.
        seed: Decides the camera's noise.
        grid: A downscaler's, for a camera that has one pixel for each of its cells.

    Returns:
        The events, in time order.
    """
    if grid is not None:
        for axis, sizes in ((1, grid.row_heights), (2, grid.column_widths)):
            light = np.add.reduceat(light, sizes.cumsum() - sizes, axis)
        light = light / grid.areas.reshape(grid.height, grid.width)
    # eventcv takes sRGB, which is this power of the light for all but the darkest values.
    frames = (1.055 * light ** (1 / 2.4) - 0.055).astype(np.float32)
    with no_thread_pool():
        stream = eventcv.simulate(
            frames, fps=1000 / _FRAME_MS, seed=seed, shot_noise_rate_hz=1.0, leak_rate_hz=0.2,
            max_upsample=4,
        )  # fmt: skip
    columns = stream.numpy()
    events = np.empty(len(columns), TONIC_DTYPE)
    events["x"], events["y"], events["t"], events["p"] = columns.T
    return events[np.argsort(events["t"], kind="stable")]


@lru_cache(maxsize=4096)
def _recording(label: int, seed: int) -> np.ndarray:
    return film(scene(label, seed), seed)


class SimulatedGestures:
    """A data set like tonic's that needs no files: eight gestures, 300 ms each, at 64x64.

    Args:
        save_to: Not used. tonic's data sets take a folder here.
        train: The training split, or else the test split. They share no scene.
        training_samples: The size of the training split.
        test_samples: The size of the test split.

    Raises:
        ValueError: If the split's size is not a positive whole number.
    """

    sensor_size = (SIDE, SIDE, 2)
    classes = CLASSES
    is_simulated = True

    def __init__(
        self,
        save_to: str = "",
        train: bool = True,
        training_samples: int = 1000,
        test_samples: int = 300,
    ) -> None:
        count = whole_number("samples", training_samples if train else test_samples, 1, 10**7)
        self.seeds = range(int(train), 2 * count, 2)
        self.targets = [index % len(CLASSES) for index in range(count)]

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, index: int) -> tuple[np.ndarray, int]:
        return _recording(self.targets[index], self.seeds[index]).copy(), self.targets[index]
