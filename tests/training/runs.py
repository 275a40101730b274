"""Small training runs, in this process or through train.py."""

import json
import os
import subprocess
import sys
from pathlib import Path

import hydra
import numpy as np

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


def train_py(*arguments):
    command = [sys.executable, str(ROOT / "train.py"), *arguments, *QUICK]
    # Processes of one run talk over the loopback interface only.
    loopback = {"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=400, env=os.environ | loopback
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def result_in(folder):
    return json.loads((folder / "result.json").read_text())


def save_gesture(root, split, user, label, events):
    """As tonic's archive has them: columns x, y, p and t in milliseconds."""
    folder = root / f"ibmGesture{split}" / f"user{user:02}_led"
    folder.mkdir(parents=True, exist_ok=True)
    # Half a microsecond on, because tonic truncates.
    columns = events["x"], events["y"], events["p"], (events["t"] + 0.5) / 1000
    np.save(folder / f"{label}.npy", np.column_stack(columns))
