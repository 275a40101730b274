"""Layers: synapses without bias, then Loihi neurons."""

import math
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from torchevdown._kernels.slayer.synapse import Wiring
from torchevdown.slayer._neuron import loihi_neuron
from torchevdown.slayer._precision import full_precision
from torchevdown.slayer._spikes import Shape, SpikeBatch, as_count

POOL_WEIGHT = 28.0  # the least even weight at which one spike gets through
WEIGHT_STEP = 2


def quantize(weight: Tensor) -> Tensor:
    """Round to Loihi's even integers. The gradient passes straight through.

    Args:
        weight: Of any shape.

    Returns:
        The rounded weights, in float32.
    """
    return _Quantize.apply(weight.float())


class _Quantize(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weight: Tensor) -> Tensor:
        return weight.mul(1 / WEIGHT_STEP).round_().mul_(WEIGHT_STEP)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        return grad


def even_cells(size: tuple[int, int], cells: tuple[int, int]) -> Tensor:
    """Each pixel's flat cell, `[height, width]`, where both sizes are (height, width)."""
    rows, columns = (torch.arange(n) * m // n for n, m in zip(size, cells, strict=True))
    return rows[:, None] * cells[1] + columns


class Layer(nn.Module, ABC):
    """Synapses into neurons. A call works on dense tensors, on any device.

    `torchevdown.slayer.run_sparse` runs the same layers event by event, from their `wiring`.

    Args:
        in_shape: `(height, width, channels)` of the input.
        out_shape: The same of the neurons.
        dropout: The probability that training silences an input for a whole sample.

    Raises:
        ValueError: `dropout` is not from 0 to under 1.

    Shape:
        - input: a `SpikeBatch`, or `[batch, steps, inputs]` zeros and ones, from `in_shape`
        - output: `[batch, steps, neurons]`, flattened from `out_shape`
    """

    def __init__(self, in_shape: Shape, out_shape: Shape, dropout: float = 0.0) -> None:
        super().__init__()
        if not 0 <= dropout < 1:
            raise ValueError(f"dropout must be at least 0 and below 1, not {dropout}")
        self.in_shape, self.out_shape, self.dropout = in_shape, out_shape, dropout
        self.inputs, self.neurons = math.prod(in_shape), math.prod(out_shape)

    @abstractmethod
    def table(self) -> Tensor:
        """Quantise the weights.

        Returns:
            The weights as `wiring` indexes them. Input `i` reads row `i % len(table)`.
        """

    @property
    @abstractmethod
    def wiring(self) -> Wiring:
        """The runs of the table that each input's spike adds to the drive."""

    @abstractmethod
    def drive(self, spikes: Tensor, table: Tensor) -> Tensor:
        """Compute the weighted input.

        Args:
            spikes: `[rows, inputs]`
            table: From `table()`.

        Returns:
            `[rows, neurons]`
        """

    @abstractmethod
    def input_grad(self, drive_grad: Tensor, table: Tensor) -> Tensor:
        """Apply the transpose of `drive`.

        Args:
            drive_grad: `[rows, neurons]`
            table: From `table()`.

        Returns:
            A new tensor `[rows, inputs]`.
        """

    def draw_dropout(self, batch: int) -> tuple[Tensor | None, float]:
        """Choose the inputs that a training step keeps.

        Args:
            batch: The number of samples.

        Returns:
            Which inputs are kept, `[batch, inputs]` or None for all, and the gain that makes up for
            the others.
        """
        if not (self.training and self.dropout):
            return None, 1.0
        # Drawn on the CPU, so that a seed gives the same spikes on every device.
        return torch.rand(batch, self.inputs, device="cpu") >= self.dropout, 1 / (1 - self.dropout)

    def check_batch(self, spikes: SpikeBatch) -> None:
        if math.prod(spikes.shape) != self.inputs:
            raise ValueError(f"spikes of shape {spikes.shape} do not fit {self}")

    def forward(self, spikes: SpikeBatch | Tensor) -> Tensor:
        if isinstance(spikes, SpikeBatch):
            self.check_batch(spikes)
            return loihi_neuron(self._drive_from_batch(spikes))
        if spikes.ndim != 3 or spikes.shape[2] != self.inputs:
            raise ValueError(f"expected [batch, steps, {self.inputs}], not {list(spikes.shape)}")
        return loihi_neuron(self._drive_from_dense(spikes))

    def _drive_from_batch(self, spikes: SpikeBatch) -> Tensor:
        return self._drive_from_dense(spikes.to_dense())

    def _drive_from_dense(self, spikes: Tensor) -> Tensor:
        kept, gain = self.draw_dropout(len(spikes))
        if kept is not None:
            if spikes.is_cuda:  # so that the host need not wait for the device
                kept = kept.pin_memory()
            spikes = spikes * kept.to(spikes.device, non_blocking=spikes.is_cuda)[:, None]
        with full_precision(spikes.device):
            drive = self.drive(spikes.float().flatten(0, 1), self.table())
        drive.detach().round_()  # a Winograd or FFT convolution leaves sums just off the integers
        return (drive if kept is None else drive * gain).unflatten(0, spikes.shape[:2])

    def extra_repr(self) -> str:
        return f"{self.in_shape} -> {self.out_shape}, dropout={self.dropout}"


def _initial_weight(shape: tuple[int, ...], input_axes: tuple[int, ...]) -> nn.Parameter:
    """Weights that bring the voltage near the threshold when an input in a hundred fires."""
    fan_in = math.prod(shape[axis] for axis in input_axes)
    weight = torch.randn(shape) * max(50 / math.sqrt(fan_in), 1.0)  # much less would round to 0
    if fan_in > 1:
        # A neuron with a negative sum would sit where the surrogate slope vanishes.
        weight -= weight.mean(input_axes, keepdim=True)
    return nn.Parameter(weight)


def _wire(*columns: Any, drive_stride: int = 0, table_stride: int = 0) -> Wiring:
    runs = np.stack(np.broadcast_arrays(*columns), axis=-1).reshape(-1, 4)
    return Wiring(np.ascontiguousarray(runs, np.int32), drive_stride, table_stride)


class Dense(Layer):
    """Every input to every neuron. `weight` is `[height, width, channels, neurons]`.

    Args:
        in_shape: `(height, width, channels)` of the input.
        neurons: How many there are.
        dropout: The probability that training silences an input for a whole sample.

    Raises:
        ValueError: There would be 2**31 weights or more.
    """

    def __init__(self, in_shape: Shape, neurons: int, dropout: float = 0.0) -> None:
        neurons = as_count("neurons", neurons)
        super().__init__(in_shape, (1, 1, neurons), dropout)
        if self.inputs * neurons >= 2**31:
            raise ValueError(
                f"{self.inputs} x {neurons} weights are too many: pool the input first"
            )
        self.weight = _initial_weight((*in_shape, neurons), (0, 1, 2))

    def table(self) -> Tensor:
        return quantize(self.weight).reshape(self.inputs, self.neurons)

    @cached_property
    def wiring(self) -> Wiring:
        return _wire(0, np.arange(self.inputs) * self.neurons, 1, self.neurons)

    def drive(self, spikes: Tensor, table: Tensor) -> Tensor:
        return spikes @ table

    def input_grad(self, drive_grad: Tensor, table: Tensor) -> Tensor:
        return drive_grad @ table.T


class Conv(Layer):
    """A convolution that keeps the size. `weight` is `[out, in, kernel, kernel]`, as torch's.

    Args:
        in_shape: `(height, width, channels)` of the input.
        channels: Of the output.
        kernel: Its side.
        dropout: The probability that training silences an input for a whole sample.

    Raises:
        ValueError: `kernel` is even.
    """

    def __init__(self, in_shape: Shape, channels: int, kernel: int, dropout: float = 0.0) -> None:
        channels, kernel = as_count("channels", channels), as_count("kernel", kernel)
        if kernel % 2 == 0:
            raise ValueError(f"kernel must be odd, not {kernel}")
        super().__init__(in_shape, (*in_shape[:2], channels), dropout)
        self.kernel = kernel
        self.weight = _initial_weight((channels, in_shape[2], kernel, kernel), (1, 2, 3))

    def table(self) -> Tensor:
        return quantize(self.weight).flip(2, 3).permute(1, 2, 3, 0).contiguous()

    @cached_property
    def wiring(self) -> Wiring:
        (height, width, channels), kernel, reach = self.out_shape, self.kernel, self.kernel // 2
        y, x, channel = np.indices(self.in_shape)
        top, left = np.maximum(y - reach, 0), np.maximum(x - reach, 0)
        first_tap = (channel * kernel + top - y + reach) * kernel + left - x + reach
        return _wire(
            (top * width + left) * channels,
            first_tap * channels,
            np.minimum(y + reach + 1, height) - top,
            (np.minimum(x + reach + 1, width) - left) * channels,
            drive_stride=width * channels,
            table_stride=kernel * channels,
        )

    def drive(self, spikes: Tensor, table: Tensor) -> Tensor:
        return self._convolve(spikes, self.in_shape, table.flip(1, 2).permute(3, 0, 1, 2))

    def input_grad(self, drive_grad: Tensor, table: Tensor) -> Tensor:
        return self._convolve(drive_grad, self.out_shape, table.permute(0, 3, 1, 2))

    def _convolve(self, rows: Tensor, shape: Shape, weight: Tensor) -> Tensor:
        images = rows.unflatten(1, shape).movedim(3, 1)
        return functional.conv2d(images, weight, padding=self.kernel // 2).movedim(1, 3).flatten(1)


class Pool(Layer):
    """Sums each channel over a grid of cells.

    Args:
        in_shape: `(height, width, channels)` of the input.
        size: `(height, width)` of the output. It need not divide the input's.

    Raises:
        ValueError: `size` is larger than the input.
    """

    cells: Tensor

    def __init__(self, in_shape: Shape, size: tuple[int, int]) -> None:
        if not (0 < size[0] <= in_shape[0] and 0 < size[1] <= in_shape[1]):
            raise ValueError(f"cannot pool {in_shape[:2]} to {size}")
        super().__init__(in_shape, (*size, in_shape[2]))
        self.register_buffer("cells", even_cells(in_shape[:2], size).flatten(), persistent=False)

    def table(self) -> Tensor:
        return torch.full((1, 1), POOL_WEIGHT, dtype=torch.float32, device=self.cells.device)

    @cached_property
    def wiring(self) -> Wiring:
        return _wire(self._targets().cpu().numpy(), 0, 1, 1)

    def drive(self, spikes: Tensor, table: Tensor) -> Tensor:
        sums = spikes.new_zeros(len(spikes), self.neurons)
        # Not index_add, which keeps its whole input for the backward pass.
        return sums.scatter_add_(1, self._targets().expand_as(spikes), spikes) * table

    def _drive_from_batch(self, spikes: SpikeBatch) -> Tensor:
        return spikes.sum_into(self._targets(), self.neurons, self.table().squeeze())

    def _targets(self) -> Tensor:
        """The neuron that each input feeds."""
        channels = self.in_shape[2]
        first = self.cells[:, None] * channels
        return (first + torch.arange(channels, device=first.device)).flatten()

    def input_grad(self, drive_grad: Tensor, table: Tensor) -> Tensor:
        by_cell = (drive_grad * table).unflatten(1, (-1, self.in_shape[2]))
        return by_cell.index_select(1, self.cells).flatten(1)
