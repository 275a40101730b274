"""A downscaler with the network behind it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from torchevdown._checks import checked_and_sorted
from torchevdown._downscalers import Downscaler
from torchevdown._events import EventFormat, Events
from torchevdown._grid import Size
from torchevdown._kernels.slayer.binning import STEP_US
from torchevdown.slayer import Network
from torchevdown.training._cnn import FrameNetwork
from torchevdown.training._encoding import Inputs, encoder_for

FORMAT_VERSION = 1
_CLIP_DTYPE = np.dtype([("x", "u2"), ("y", "u2"), ("t", "i8"), ("p", "?")])


def first_steps(events: np.ndarray | Events, sensor_size: Size, steps: int) -> np.ndarray:
    """What a classifier sees of a recording: `steps` ms, counted from that of its first event."""
    columns = EventFormat.of(events).columns(events)
    if len(columns.t):
        columns = checked_and_sorted(columns, sensor_size)
        start = int(columns.t[0]) // STEP_US * STEP_US
        times = columns.t.astype(np.int64) - start
        times = times[: times.searchsorted(steps * STEP_US)]
        columns = columns.select(slice(len(times))).with_times(times)
    clip = np.empty(len(columns.t), _CLIP_DTYPE)
    clip["x"], clip["y"], clip["t"], clip["p"] = columns.x, columns.y, columns.t, columns.p > 0
    return clip


class Classifier(torch.nn.Module):
    """Classifies raw events of the full-size sensor. `load_checkpoint` gives a run's.

    Args:
        downscaler: The trained or calibrated downscaler, usable alone.
        network: The network on its output. A network on frames is `network.module`.
        classes: The name of each label.
        settings: The config that `downscaler` was built from.

    Shape:
        - Input: a list of recordings, each with any time origin.
        - Output: spike counts or logits `[recordings, classes]`. The class is the largest.
    """

    def __init__(
        self,
        downscaler: Downscaler,
        network: Network | FrameNetwork,
        classes: Sequence[str],
        settings: Mapping[str, Any],
    ) -> None:
        super().__init__()
        self.downscaler, self.network = downscaler, network
        self.classes, self.settings = list(classes), dict(settings)

    def forward(self, recordings: Sequence[np.ndarray | Events]) -> torch.Tensor:
        return self._outputs(self.inputs(recordings))

    def inputs(self, recordings: Sequence[np.ndarray | Events]) -> Any:
        """What the network gets.

        Args:
            recordings: Raw events of the full-size sensor.

        Returns:
            A `SpikeBatch` for SLAYER, or else frames of event counts.

        Raises:
            ValueError: If an event is off the sensor.
        """
        size, steps = self.downscaler.grid.sensor_size, self.network.steps
        return self._encoded([self.downscaler(first_steps(e, size, steps)) for e in recordings])

    @torch.no_grad()
    def predict(self, events: np.ndarray | Events) -> int:
        """Classify one recording.

        Args:
            events: Raw events of the full-size sensor.

        Returns:
            The label, which is an index into `classes`.

        Raises:
            ValueError: If an event is off the sensor.
        """
        return int(self([events]).argmax())

    @torch.no_grad()
    def predict_downscaled(self, small: np.ndarray | Events, start_time: int) -> int:
        """Classify events that are already downscaled, such as a board's output.

        Args:
            small: The downscaler's output.
            start_time: The time of the first raw event, in microseconds.

        Returns:
            The label, which is an index into `classes`.

        Raises:
            ValueError: If an event is off the downscaler's grid, or before `start_time`.
        """
        events = small.numpy() if isinstance(small, Events) else small.copy()
        start = int(start_time) // STEP_US * STEP_US
        if len(events) and events["t"].min() < start:
            raise ValueError(
                f"an event at t = {events['t'].min()} is before start_time={start_time}"
            )
        events["t"] -= start
        return int(self._outputs(self._encoded([events])).argmax())

    def description(self) -> dict[str, Any]:
        """What a checkpoint stores beside the weights.

        Returns:
            Plain values that, with the `state_dict`, rebuild this classifier.
        """
        return {
            "format_version": FORMAT_VERSION,
            "sensor_size": self.downscaler.sensor_size,
            "downscaler": self.settings,
            "network": self.network.config,
            "classes": self.classes,
        }

    def _encoded(self, samples: Sequence[np.ndarray]) -> Inputs:
        encoder = encoder_for(self.network)
        return encoder.collate([encoder.encode(events) for events in samples])

    def _outputs(self, inputs: Inputs) -> torch.Tensor:
        return self.network(inputs.to(next(self.network.parameters()).device))
