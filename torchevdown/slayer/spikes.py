"""A batch of spike trains, held sparsely."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from torchevdown.kernels.slayer_binning import STEP_US, bin_events, first_bad_event

Shape = tuple[int, int, int]
"""The height, width and channels of a layer of neurons, which are numbered in that order."""

_LATEST_START_US = 60_000_000


def check_positive(**values: Any) -> None:
    for name, value in values.items():
        if not isinstance(value, Integral) or value < 1:
            raise ValueError(f"{name} must be a positive integer, not {value!r}")


def shape_of_sensor(sensor_size: Sequence[int]) -> Shape:
    if sensor_size is None or len(sensor_size) < 2 or tuple(sensor_size)[2:] not in ((), (2,)):
        raise ValueError(
            f"sensor_size must be (width, height) or (width, height, 2), not {sensor_size}"
        )
    check_positive(width=sensor_size[0], height=sensor_size[1])
    return int(sensor_size[1]), int(sensor_size[0]), 2


@dataclass(frozen=True, eq=False)
class SpikeBatch:
    """Binary spikes in steps of 1 ms.

    The neurons that fire in sample `b` at step `t` are `indices[offsets[b, t] : offsets[b, t + 1]]`.
    A sensor's neuron is `(y * width + x) * 2 + polarity`, with OFF as 0.

    Shape:
        - offsets: `[batch, steps + 1]`, int64
        - indices: `[spikes]`, int32
    """

    offsets: Tensor
    indices: Tensor
    shape: Shape

    @classmethod
    def from_events(
        cls, samples: Sequence[np.ndarray], sensor_size: Sequence[int], steps: int
    ) -> Self:
        """Bin structured arrays of events. Step 0 starts at `t = 0`; later steps are dropped."""
        height, width, _ = shape = shape_of_sensor(sensor_size)
        check_positive(steps=steps)
        if isinstance(samples, np.ndarray) and samples.dtype.names:
            raise TypeError("expected a list of event arrays: pass one sample as [events]")
        checked = (_checked_fields(events, width, height, steps) for events in samples)
        return cls.from_trains([bin_events(f, width, height, steps) for f in checked], shape)

    @classmethod
    def from_trains(cls, trains: Sequence[tuple[np.ndarray, np.ndarray]], shape: Shape) -> Self:
        """Join samples, each a pair of offsets and indices of its own."""
        if not trains:
            raise ValueError("a batch needs at least one sample")
        offsets = np.stack([offsets for offsets, _ in trains])
        offsets[1:] += np.cumsum(offsets[:-1, -1:], axis=0)
        indices = np.concatenate([indices for _, indices in trains])
        return cls(torch.from_numpy(offsets), torch.from_numpy(indices), shape)

    @classmethod
    def from_dense(cls, spikes: Tensor, shape: Shape) -> Self:
        """The places where `spikes`, `[batch, steps, neurons]`, is not zero."""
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

    def to(self, device: torch.device | str, non_blocking: bool = False) -> Self:
        return replace(
            self,
            offsets=self.offsets.to(device=device, non_blocking=non_blocking),
            indices=self.indices.to(device=device, non_blocking=non_blocking),
        )

    def to_dense(self) -> Tensor:
        """Zeros and ones, `[batch, steps, neurons]`, as a layer takes them."""
        dense = self._zeros(len(self) * self.steps)
        dense[self._rows(), self.indices] = 1
        return dense.unflatten(0, (len(self), self.steps))

    def to_frames(self) -> Tensor:
        """Zeros and ones, `[batch, steps, channels, height, width]`, as a network takes them."""
        return self.to_dense().unflatten(2, self.shape).movedim(-1, 2)

    def counts(self) -> Tensor:
        """Each neuron's number of spikes, `[batch, neurons]`."""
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


def _checked_fields(events: np.ndarray, width: int, height: int, steps: int) -> np.ndarray:
    names = events.dtype.names if isinstance(events, np.ndarray) else None
    if not names or events.ndim != 1 or not set(names) >= set("xytp"):
        raise TypeError("each sample must be a 1-D structured array with fields x, y, t and p")
    fields = np.empty((4, len(events)), np.int64)
    for row, name in zip(fields, "xytp", strict=True):
        values = events[name]
        if (
            values.dtype.kind == "f"
            and not (np.isfinite(values) & (values == values.round())).all()
        ):
            raise ValueError(f"field {name} must hold whole numbers (t is in microseconds)")
        row[:] = values
    if (bad := first_bad_event(fields, width, height)) >= 0:
        x, y, t, p = fields[:, bad]
        if t < 0:
            raise ValueError(f"event {bad} has the negative time {t}: a sample starts at t = 0")
        if not -1 <= p <= 1:
            raise ValueError(f"event {bad} has polarity {p}: use bool, 0/1 or -1/+1")
        raise ValueError(f"event {bad} at x={x}, y={y} is outside the {width}x{height} sensor")
    if len(events) and (start := fields[2].min()) > max(_LATEST_START_US, steps * STEP_US):
        raise ValueError(f"a sample starts at t = {start} us, but steps count from 0: shift it")
    return fields
