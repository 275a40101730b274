"""The recordings that the benchmarks run on."""

import sys

import numpy as np

from tests import recordings
from torchevdown._events import TONIC_DTYPE
from torchevdown.io import read

GESTURE_SIZE = recordings.GESTURE_SIZE
HD_SIZE = (1280, 720, 2)


def gestures() -> list[np.ndarray]:
    clips = list(recordings.gestures().values())
    if not clips:
        sys.exit("set TORCHEVDOWN_DATA to the folder of real recordings; see docs/development.md")
    return clips


def tiled_gestures(count: int = 10_000_000) -> np.ndarray:
    """The first `count` events of a 1280x720 sensor on which each tile loops over the clips."""
    clips, rng = gestures(), np.random.default_rng(0)
    corners = [(x, y) for y in range(0, 720, 128) for x in range(0, 1280, 128)]
    length = max(int(clip["t"][-1]) for clip in clips) + 1
    rounds = int(1.3 * count / len(corners) / np.mean([len(clip) for clip in clips])) + 1
    periods = []
    for start in range(0, rounds * length, length):
        tiles = []
        for x, y in corners:
            tile = clips[rng.integers(len(clips))].copy()
            tile["x"] += x
            tile["y"] += y
            tile["t"] = (tile["t"] + rng.integers(length)) % length + start
            tiles.append(tile[tile["y"] < 720])
        period = np.concatenate(tiles)
        periods.append(period[np.argsort(period["t"], kind="stable")])
    return np.concatenate(periods)[:count]


def noise(count: int, size: tuple[int, ...], duration: int) -> np.ndarray:
    rng, events = np.random.default_rng(0), np.empty(count, TONIC_DTYPE)
    events["x"], events["y"] = rng.integers(size[0], size=count), rng.integers(size[1], size=count)
    events["t"], events["p"] = np.sort(rng.integers(duration, size=count)), rng.random(count) < 0.5
    return events


def repeated(events: np.ndarray, count: int) -> np.ndarray:
    """A recording played again and again, to at least `count` events."""
    plays = -(-count // len(events))
    longer = np.tile(events, plays)
    longer["t"] += np.arange(plays).repeat(len(events)) * (np.ptp(events["t"]) + 1)
    return longer


def real_inputs() -> dict[str, tuple[tuple[int, ...], list[np.ndarray]]]:
    """Sensor sizes and samples, by name. The cameras' short clips are repeated."""
    vga, hd = (
        repeated(read(recordings.DATA / "formats" / name).events, 4_000_000)
        for name in ("sparklers_evt2.raw", "driving_evt3.raw")
    )
    cars = [read(path).events for path in sorted(recordings.DATA.glob("ncars/*train/*/*.dat"))]
    return {
        "gestures": (GESTURE_SIZE, gestures()),
        "tiled 1280x720": (HD_SIZE, [tiled_gestures()]),
        "real 640x480": ((640, 480, 2), [vga]),
        "real 1280x720": (HD_SIZE, [hd]),
        "N-CARS": ((120, 100, 2), cars[::4]),
    }
