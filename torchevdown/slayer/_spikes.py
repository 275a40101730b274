"""A batch of spike trains, held sparsely."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from torchevdown._arguments import whole_number
from torchevdown._checks import CLOCK_SLACK, check_events
from torchevdown._events import EventFormat, Events
from torchevdown._grid import as_sensor_size
from torchevdown._kernels.slayer.binning import STEP_US, are_valid, bin_events

Shape = tuple[int, int, int]
"""The height, width and channels of a layer of neurons, which are numbered in that order."""

_LARGEST_COUNT = 2**24


def as_count(name: str, value: int) -> int:
    return whole_number(name, value, 1, _LARGEST_COUNT)


def shape_of_sensor(sensor_size: Sequence[int]) -> Shape:
    width, height = as_sensor_size(sensor_size)
    return height, width, 2


@dataclass(eq=False)  # not frozen: Lightning sets the fields of a batch that it converts
class SpikeBatch:
    """Binary spikes in steps of 1 ms.

    In sample `b` at step `t`, the spikes are `indices[offsets[b, t] : offsets[b, t + 1]]`.
    A sensor's neuron is `(y * width + x) * 2 + polarity`, with OFF as 0.

    Args:
        offsets: Where each step's spikes start.
        indices: The neuron of each spike.
        shape: `(height, width, channels)` of the neurons.

    Shape:
        - offsets: `[batch, steps + 1]`, int64
        - indices: `[spikes]`, int32
    """

    offsets: Tensor
    indices: Tensor
    shape: Shape

    @classmethod
    def from_events(
        cls, samples: Sequence[np.ndarray | Events], sensor_size: Sequence[int], steps: int
    ) -> Self:
        """Bin each sample's events. Step 0 starts at `t = 0`; later steps are dropped.

        Args:
            samples: A list of recordings.
            sensor_size: Theirs.
            steps: How many ms to keep.

        Returns:
            The batch.

        Raises:
            ValueError: An event is bad, or a sample does not start near 0.
        """
        height, width, _ = shape = shape_of_sensor(sensor_size)
        steps = as_count("steps", steps)
        if isinstance(samples, Events) or (isinstance(samples, np.ndarray) and samples.dtype.names):
            raise TypeError("expected a list of event arrays: pass one sample as [events]")
        checked = (_checked_fields(events, width, height, steps) for events in samples)
        return cls.from_trains([bin_events(f, width, height, steps) for f in checked], shape)

    @classmethod
    def from_trains(cls, trains: Sequence[tuple[np.ndarray, np.ndarray]], shape: Shape) -> Self:
        """Join samples.

        Args:
            trains: For each sample, offsets and indices of its own.
            shape: Of the neurons.

        Returns:
            The batch.
        """
        if not trains:
            raise ValueError("a batch needs at least one sample")
        offsets = np.stack([offsets for offsets, _ in trains])
        offsets[1:] += np.cumsum(offsets[:-1, -1:], axis=0)
        indices = np.concatenate([indices for _, indices in trains])
        return cls(torch.from_numpy(offsets), torch.from_numpy(indices), shape)

    @classmethod
    def from_dense(cls, spikes: Tensor, shape: Shape) -> Self:
        """List the places where a tensor is not zero.

        Args:
            spikes: `[batch, steps, neurons]`
            shape: Of the neurons.

        Returns:
            The batch.
        """
        batch, steps, _ = spikes.shape
        rows, indices = spikes.flatten(0, 1).nonzero().T.contiguous()
        bounds = torch.searchsorted(rows, torch.arange(batch * steps + 1, device=spikes.device))
        return cls(bounds.unfold(0, steps + 1, steps).contiguous(), indices.int(), shape)

    def __len__(self) -> int:
        return len(self.offsets)

    @property
    def steps(self) -> int:
        return self.offsets.shape[1] - 1

    @property
    def device(self) -> torch.device:
        return self.indices.device

    @property
    def rate(self) -> float:
        """Spikes a neuron a step."""
        return len(self.indices) / (len(self) * self.steps * math.prod(self.shape))

    def to(self, device: torch.device | str, non_blocking: bool = False) -> Self:
        """Move the batch.

        Args:
            device: As for a tensor.
            non_blocking: As for a tensor.

        Returns:
            The batch on that device.
        """
        return replace(
            self,
            offsets=self.offsets.to(device=device, non_blocking=non_blocking),
            indices=self.indices.to(device=device, non_blocking=non_blocking),
        )

    def pin_memory(self) -> Self:
        """Pin the batch, for `DataLoader(pin_memory=True)`.

        Returns:
            A copy that can cross to a GPU in the background.
        """
        return replace(self, offsets=self.offsets.pin_memory(), indices=self.indices.pin_memory())

    def to_dense(self) -> Tensor:
        """Make the tensor that a layer takes.

        Returns:
            Zeros and ones, `[batch, steps, neurons]`.
        """
        dense = self._zeros(len(self) * self.steps)
        dense[self._rows(), self.indices] = dense.new_ones(())  # a plain 1 is a copy from the host
        return dense.unflatten(0, (len(self), self.steps))

    def to_frames(self) -> Tensor:
        """Make the tensor that a network takes.

        Returns:
            Zeros and ones, `[batch, steps, channels, height, width]`.
        """
        return self.to_dense().unflatten(2, self.shape).movedim(-1, 2)

    def sum_into(self, targets: Tensor, size: int, weight: Tensor) -> Tensor:
        """Sum the spikes into fewer outputs.

        Args:
            targets: For each neuron, the output that its spikes add to.
            size: The number of outputs.
            weight: What a spike adds.

        Returns:
            `[batch, steps, size]`
        """
        places = self._rows() * size + targets.index_select(0, self.indices)
        sums = weight.new_zeros(len(self), self.steps, size)
        sums.view(-1).index_add_(0, places, weight.expand(len(places)))
        return sums

    def counts(self) -> Tensor:
        """Count each neuron's spikes.

        Returns:
            `[batch, neurons]`
        """
        places = (self._rows() // self.steps, self.indices.long())
        ones = torch.ones_like(self.indices, dtype=torch.float32)
        return self._zeros(len(self)).index_put_(places, ones, accumulate=True)

    def check(self) -> None:
        """Raise unless a compiled loop can index with these values."""
        offsets, indices = self.offsets, self.indices
        if (offsets.ndim, offsets.dtype, indices.ndim, indices.dtype) != (
            (2, torch.int64, 1, torch.int32)
        ):
            raise ValueError("offsets must be int64 [batch, steps + 1], and indices int32 [spikes]")
        if offsets.min() < 0 or offsets.max() > len(indices) or (offsets.diff() < 0).any():
            raise ValueError("offsets must rise from 0 to the number of spikes")
        if len(indices) and not 0 <= indices.min() <= indices.max() < math.prod(self.shape):
            raise ValueError(f"a spike's index is outside the neurons of shape {self.shape}")

    def _zeros(self, rows: int) -> Tensor:
        return torch.zeros(rows, math.prod(self.shape), dtype=torch.float32, device=self.device)

    def _rows(self) -> Tensor:
        return torch.repeat_interleave(self.offsets.diff().flatten(), output_size=len(self.indices))


def _checked_fields(events: np.ndarray | Events, width: int, height: int, steps: int) -> np.ndarray:
    columns = EventFormat.of(events).columns(events)
    fields = np.array([*columns], np.int64)
    if not are_valid(fields, width, height):
        check_events(columns, (width, height))
        raise ValueError(f"a sample has the negative time {fields[2].min()}: steps count from 0")
    if len(events) and (start := fields[2].min()) > steps * STEP_US + CLOCK_SLACK:
        raise ValueError(f"a sample starts at t = {start} us, but steps count from 0: shift it")
    return fields
