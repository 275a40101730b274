"""Small training runs, in this process or through train.py."""

import json
import os
import subprocess
import sys
from pathlib import Path

import hydra
import numpy as np

from tests.synthetic import random_events
from torchevdown.io import write
from torchevdown.presets import CONFIGS, register_with_hydra
from torchevdown.training._run import run

ROOT = Path(__file__).parents[2]
QUICK = ["experiment=quick", "trainer.enable_progress_bar=false"]


def config_of(*overrides):
    register_with_hydra()
    with hydra.initialize_config_dir(str(CONFIGS), version_base="1.3"):
        return hydra.compose("train", list(overrides))


def quick_run(folder, *overrides, pictures=False):
    return run(config_of(*QUICK, *overrides), folder, pictures=pictures)


# Processes of one run talk over the loopback interface only.
LOOPBACK = {
    "GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0",
    "MASTER_ADDR": "127.0.0.1",
}


def output_of(*command, cwd=None):
    environment = os.environ | LOOPBACK | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=400, env=environment, cwd=cwd
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def train_py(*arguments):
    return output_of(sys.executable, ROOT / "train.py", *arguments, *QUICK)


def result_in(folder):
    return json.loads((folder / "result.json").read_text())


def save_gesture(root, split, user, label, events):
    """As tonic's archive has them: columns x, y, p and t in milliseconds."""
    folder = root / f"ibmGesture{split}" / f"user{user:02}_led"
    folder.mkdir(parents=True, exist_ok=True)
    # Half a microsecond on, because tonic truncates.
    columns = events["x"], events["y"], events["p"], (events["t"] + 0.5) / 1000
    np.save(folder / f"{label}.npy", np.column_stack(columns))


def save(path, events, sensor_size):
    path.parent.mkdir(parents=True, exist_ok=True)
    write(path, events, sensor_size)


def save_classes(root, count=6, suffix=".npy", seed=0):
    """Two classes on a 24x16 sensor, which differ in the half that their events are in."""
    for side, name in enumerate(("left", "right")):
        for index in range(count):
            events = random_events(400, (12, 16), 80_000, 1000 * seed + 100 * side + index)
            events["x"] += 12 * side
            save(root / name / f"{index}{suffix}", events, (24, 16))
    return root
