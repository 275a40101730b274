"""A downscaler with the network behind it, and its checkpoint."""

import os
import pickle
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from torchevdown.checks import checked_and_sorted
from torchevdown.downscalers.base import Downscaler
from torchevdown.events import Events, Form
from torchevdown.grid import Size
from torchevdown.kernels.slayer.binning import STEP_US
from torchevdown.presets import build_downscaler
from torchevdown.slayer import Network, SpikeBatch, build_network

FORMAT_VERSION = 1
CHECKPOINT = "model.ckpt"
_CLIP_DTYPE = np.dtype([("x", "u2"), ("y", "u2"), ("t", "i8"), ("p", "?")])


def first_steps(events: np.ndarray | Events, sensor_size: Size, steps: int) -> np.ndarray:
    """What a classifier sees of a recording: `steps` ms, counted from that of its first event."""
    columns = Form.of(events).columns(events)
    if len(columns.t):
        columns = checked_and_sorted(columns, sensor_size)
        start = int(columns.t[0]) // STEP_US * STEP_US
        times = columns.t.astype(np.int64) - start
        times = times[: times.searchsorted(steps * STEP_US)]
        columns = columns.select(slice(len(times)))._replace(t=times)
    clip = np.empty(len(columns.t), _CLIP_DTYPE)
    clip["x"], clip["y"], clip["t"], clip["p"] = *columns[:3], columns.p > 0
    return clip


class Classifier(torch.nn.Module):
    """Classifies raw events of the full-size sensor.

    Attributes:
        downscaler: The trained or calibrated downscaler, usable alone.
        network: The SLAYER network on its output.
        classes: The name of each label.
        settings: The config that `downscaler` was built from.

    Shape:
        - Input: a list of recordings, each with any time origin.
        - Output: spike counts `[recordings, classes]`. The class is the largest.
    """

    def __init__(
        self,
        downscaler: Downscaler,
        network: Network,
        classes: Sequence[str],
        settings: Mapping[str, Any],
    ) -> None:
        super().__init__()
        self.downscaler, self.network = downscaler, network
        self.classes, self.settings = list(classes), dict(settings)

    def forward(self, recordings: Sequence[np.ndarray | Events]) -> torch.Tensor:
        return self._counts(self.spikes(recordings))

    def spikes(self, recordings: Sequence[np.ndarray | Events]) -> SpikeBatch:
        """The network's input for these recordings."""
        size, steps = self.downscaler.grid.sensor_size, self.network.steps
        small = [self.downscaler(first_steps(events, size, steps)) for events in recordings]
        return SpikeBatch.from_events(small, self.network.sensor_size, steps)

    @torch.no_grad()
    def predict(self, events: np.ndarray | Events) -> int:
        """The label of one recording."""
        return int(self([events]).argmax())

    @torch.no_grad()
    def predict_downscaled(self, small: np.ndarray | Events, start_time: int) -> int:
        """The label of the downscaler's output, such as a board's, for events from `start_time`."""
        events = small.numpy() if isinstance(small, Events) else small.copy()
        events["t"] -= int(start_time) // STEP_US * STEP_US
        spikes = SpikeBatch.from_events([events], self.network.sensor_size, self.network.steps)
        return int(self._counts(spikes).argmax())

    def _counts(self, spikes: SpikeBatch) -> torch.Tensor:
        return self.network(spikes.to(next(self.network.parameters()).device))

    def description(self) -> dict[str, Any]:
        """Plain values that, with the `state_dict`, rebuild it."""
        return {
            "format_version": FORMAT_VERSION,
            "sensor_size": self.downscaler.sensor_size,
            "downscaler": self.settings,
            "network": self.network.config,
            "classes": self.classes,
        }


def read_checkpoint(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Tensors and plain values only: a file that holds code is refused, and never run."""
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
        version = checkpoint["torchevdown"]["format_version"]
    except (pickle.UnpicklingError, RuntimeError, EOFError, LookupError, TypeError) as error:
        raise ValueError(f"{path} is not a whole torchevdown checkpoint") from error
    if version != FORMAT_VERSION:
        raise ValueError(f"{path} has checkpoint format {version}; upgrade torchevdown to read it")
    return checkpoint


def load_checkpoint(path: str | os.PathLike[str]) -> Classifier:
    """The classifier in a run's folder or its `model.ckpt`, on the CPU and in evaluation mode."""
    checkpoint = read_checkpoint(Path(path, CHECKPOINT) if Path(path).is_dir() else path)
    stored = checkpoint["torchevdown"]
    downscaler = build_downscaler(stored["downscaler"], stored["sensor_size"])
    with torch.random.fork_rng(devices=[]):
        network = build_network(**stored["network"])
    classifier = Classifier(downscaler, network, stored["classes"], stored["downscaler"])
    state = checkpoint["state_dict"].items()
    classifier.load_state_dict({name.removeprefix("classifier."): value for name, value in state})
    return classifier.eval()
