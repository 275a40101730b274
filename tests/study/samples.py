import numpy as np
from hydra import compose, initialize_config_dir

from torchevdown._events import TONIC_DTYPE
from torchevdown.presets import CONFIGS


def events(*rows):
    """From rows of x, y, t, p."""
    return np.array(list(rows), TONIC_DTYPE)


def noise(count, side=16, seed=0):
    rng = np.random.default_rng(seed)
    made = np.empty(count, TONIC_DTYPE)
    made["x"], made["y"] = rng.integers(side, size=(2, count))
    made["t"], made["p"] = np.sort(rng.integers(100_000, size=count)), rng.random(count) < 0.7
    return made


def study_config(*overrides):
    with initialize_config_dir(str(CONFIGS), version_base="1.3"):
        return compose("study", list(overrides))
