"""The files of an export folder, and the command that runs them."""

from __future__ import annotations

import argparse
import json
import sys
from pathlib import Path

import numpy as np

from torchevdown.export._script.building import simulate
from torchevdown.export._script.simulators import SIMULATORS, load_simulator
from torchevdown.export._script.spec import EventArrays, LayerSpec, Sizing

FORMAT_VERSION = 2
SETTINGS_FILE, ARRAYS_FILE, INPUT_FILE = "network.json", "network.npz", "input.npz"


def load_folder(folder: Path) -> tuple[LayerSpec, EventArrays, Sizing]:
    settings = json.loads((folder / SETTINGS_FILE).read_text(encoding="utf-8"))
    # Format 1 is format 2 without crops and feedback.
    if settings.get("format") not in range(1, FORMAT_VERSION + 1):
        raise ValueError(
            f"{SETTINGS_FILE} is in format {settings.get('format')}, and this script reads up to "
            f"format {FORMAT_VERSION}; use the run.py that was exported with it"
        )
    with np.load(folder / ARRAYS_FILE, allow_pickle=False) as arrays:
        spec = LayerSpec(**settings["network"], **arrays)
    with np.load(folder / INPUT_FILE, allow_pickle=False) as arrays:
        events = EventArrays(*(arrays[name].astype(np.int64) for name in ("x", "y", "t_us", "p")))
    return spec, events, Sizing(**settings["sizing"])


def save_events(path: Path, events: EventArrays, width: int, height: int) -> None:
    """Write an .npz that `torchevdown.io.read` takes with no options, whole or not at all."""
    x, y, on = events.x.astype(np.int16), events.y.astype(np.int16), events.on.astype(bool)
    partial = path.with_name(path.name + ".partial")
    try:
        with partial.open("wb") as file:
            np.savez_compressed(file, x=x, y=y, t_us=events.t, p=on, width=width, height=height)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def run_folder(folder: Path, simulator: str, output: Path) -> None:
    # Checked first, so that no run is wasted.
    if output.exists():
        raise FileExistsError(f"{output} exists already; move it, or give another --output")
    if output.suffix != ".npz" or not output.parent.is_dir():
        raise ValueError(f"--output must be an .npz file in a folder that exists, got {output}")
    spec, events, sizing = load_folder(folder)
    neurons, times = simulate(load_simulator(simulator), spec, events, sizing)
    height, width = spec.excitatory.shape
    y, x = np.divmod(neurons // 2, width)
    save_events(output, EventArrays(x, y, times, neurons % 2), width, height)
    print(f"{len(events.t)} events in, {len(times)} out: {output}")


def main() -> None:
    folder = Path(__file__).resolve().parent
    parser = argparse.ArgumentParser(description="Run the exported layer on its recording.")
    parser.add_argument(
        "simulator", nargs="?", type=str.lower, choices=list(SIMULATORS), default="spinnaker"
    )
    parser.add_argument("--output", type=Path, default=folder / "output.npz")
    arguments = parser.parse_args()
    try:
        run_folder(folder, arguments.simulator, arguments.output)
    except (ImportError, OSError, RuntimeError, ValueError) as error:
        sys.exit(f"error: {error}")
