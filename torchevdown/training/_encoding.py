"""From events to a network's input. A sample is kept sparse, and only a batch is made whole."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch

from torchevdown._checks import check_events
from torchevdown._events import EventFormat, Events
from torchevdown._grid import Grid, Size
from torchevdown._kernels.slayer.binning import STEP_US
from torchevdown.slayer import Network, SpikeBatch
from torchevdown.training._cnn import FrameNetwork

Encoded = tuple[np.ndarray, ...]
Inputs = SpikeBatch | torch.Tensor


class Encoder(Protocol):
    def encode(self, events: np.ndarray) -> Encoded: ...

    def collate(self, samples: Sequence[Encoded]) -> Inputs: ...


@dataclass(frozen=True)
class SpikeEncoder:
    """Binary spikes in steps of 1 ms, for SLAYER."""

    size: Size
    steps: int

    def encode(self, events: np.ndarray | Events) -> Encoded:
        spikes = SpikeBatch.from_events([events], self.size, self.steps)
        return spikes.offsets[0].numpy(), spikes.indices.numpy()

    def collate(self, samples: Sequence[Encoded]) -> SpikeBatch:
        trains = [(offsets, indices) for offsets, indices in samples]
        return SpikeBatch.from_trains(trains, (self.size[1], self.size[0], 2))

    def from_counts(self, counts: torch.Tensor) -> torch.Tensor:
        """The input for event counts `[batch, steps, 2, height, width]`, with their gradient."""
        return counts + (counts.clamp(max=1) - counts).detach()


@dataclass(frozen=True)
class FrameEncoder:
    """Event counts in `frames` equal windows. Channel `2 * frame` is OFF, and the next is ON."""

    size: Size
    steps: int
    frames: int

    def encode(self, events: np.ndarray | Events) -> Encoded:
        columns = EventFormat.of(events).columns(events)
        if len(columns.t):
            check_events(columns, self.size)
        width, height = self.size
        frame = columns.t.astype(np.int64) // STEP_US * self.frames // self.steps
        pixels = columns.y.astype(np.int64) * width + columns.x.astype(np.int64)
        bins = (2 * frame + (columns.p > 0)) * (width * height) + pixels
        counts = np.bincount(bins[(frame >= 0) & (frame < self.frames)])
        occupied = (counts > 0).nonzero()[0]
        return occupied.astype(np.int32), counts[occupied].astype(np.float32)

    def collate(self, samples: Sequence[Encoded]) -> torch.Tensor:
        batch = np.zeros((len(samples), 2 * self.frames, *self.size[::-1]), np.float32)
        for row, (bins, counts) in zip(batch.reshape(len(samples), -1), samples, strict=True):
            row.put(bins, counts)
        return torch.from_numpy(batch)

    def from_counts(self, counts: torch.Tensor) -> torch.Tensor:
        """The input for event counts `[batch, steps, 2, height, width]`, with their gradient."""
        frame = torch.arange(self.steps, device=counts.device) * self.frames // self.steps
        empty = counts.new_zeros(len(counts), self.frames, *counts.shape[2:])
        return empty.index_add(1, frame, counts).flatten(1, 2)


@dataclass(frozen=True)
class CellCountEncoder:
    """The sensor's events as counts `[steps, batch, 2, height, width]`, for a pool's own layer."""

    grid: Grid
    steps: int
    dt: int

    def encode(self, events: np.ndarray) -> Encoded:
        rows, columns = self.grid.row_of[events["y"]], self.grid.column_of[events["x"]]
        places = np.stack([events["t"] // self.dt, events["p"], rows, columns])
        in_crop = (rows >= 0) & (columns >= 0)
        return (np.ravel_multi_index(tuple(places[:, in_crop]), self._shape).astype(np.int32),)

    def collate(self, samples: Sequence[Encoded]) -> torch.Tensor:
        counts = [np.bincount(bins, minlength=math.prod(self._shape)) for (bins,) in samples]
        return torch.from_numpy(np.stack([c.reshape(self._shape) for c in counts], 1, dtype="f4"))

    @property
    def _shape(self) -> tuple[int, ...]:
        return self.steps * STEP_US // self.dt, 2, self.grid.height, self.grid.width


def encoder_for(network: Network | FrameNetwork) -> SpikeEncoder | FrameEncoder:
    size = network.sensor_size[0], network.sensor_size[1]
    if isinstance(network, FrameNetwork):
        return FrameEncoder(size, network.steps, network.frames)
    return SpikeEncoder(size, network.steps)
