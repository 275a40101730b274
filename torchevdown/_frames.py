"""Events to a fixed number of frames."""

from collections.abc import Sequence

import numpy as np
import torch

from torchevdown._arguments import whole_number
from torchevdown._checks import CLOCK_SLACK, check_events
from torchevdown._events import LATEST_TIME, EventFormat, Events
from torchevdown._grid import as_sensor_size


class ToFrames(torch.nn.Module):
    """Counts events into frames of one shape, whatever the sample holds, even nothing.

    tonic's `ToFrame` starts at each sample's first event and gives as many frames as it lasts,
    and an empty sample gets another shape and type. After a downscaler, none of those is fixed.

    Args:
        sensor_size: Of the events; after a downscaler, its `output_size`.
        time_window: The length of a frame, in microseconds.
        steps: The number of frames. Events before the first or after the last are left out.
        start_time: Where the first frame begins.

    Raises:
        ValueError: A setting is out of range; in a call, an event is bad or on another clock.

    Shape:
        - Output: float32 counts `[steps, 2, height, width]`, OFF in channel 0.
    """

    def __init__(
        self, sensor_size: Sequence[int], *, time_window: int, steps: int, start_time: int = 0
    ) -> None:
        super().__init__()
        self.sensor_size = as_sensor_size(sensor_size)
        self.time_window = whole_number("time_window", time_window, 1, 2**40)
        self.steps = whole_number("steps", steps, 1, 2**20)
        self.start_time = whole_number("start_time", start_time, -LATEST_TIME, LATEST_TIME)

    def forward(self, events: np.ndarray | Events) -> torch.Tensor:
        form = EventFormat.of(events)
        columns = form.columns(events)
        width, height = self.sensor_size
        frames = torch.zeros(self.steps, 2, height, width, dtype=torch.float32, device="cpu")
        if len(columns.t):
            check_events(columns, self.sensor_size)
            x, y, t = (column.astype(np.int64) for column in (columns.x, columns.y, columns.t))
            step = (t - self.start_time) // self.time_window
            first, last = int(t.min()), int(t.max())
            end = self.start_time + self.steps * self.time_window
            if first > end + CLOCK_SLACK or last < self.start_time - CLOCK_SLACK:
                raise ValueError(
                    f"the events span t = {first} to {last}, and the frames {self.start_time} to "
                    f"{end}; set start_time, or subtract the recording's first timestamp before "
                    "downscaling"
                )
            bins = ((step * 2 + (columns.p > 0)) * height + y) * width + x
            bins = bins[(step >= 0) & (step < self.steps)]
            np.add.at(frames.numpy().reshape(-1), bins, np.float32(1))
        return frames.to(form.device or "cpu")

    def extra_repr(self) -> str:
        names = "sensor_size", "time_window", "steps", "start_time"
        return ", ".join(f"{name}={getattr(self, name)}" for name in names)
