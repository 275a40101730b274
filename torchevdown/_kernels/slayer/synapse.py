"""Synapses that do work only where there is a spike.

With channels last, a spike into a dense, convolution or pooling layer adds a few runs of a flat
weight table to runs of the layer's drive. A `Wiring` lists those runs, so one loop serves all.
"""

from typing import NamedTuple

import numpy as np

from torchevdown._kernels import simd
from torchevdown._kernels.compiler import inline, kernel


class Wiring(NamedTuple):
    """Where the spikes of each input neuron go."""

    runs: np.ndarray  # int32 [inputs, 4]: start in the drive, start in the table, count, length
    drive_stride: int  # from one run to the next
    table_stride: int


@inline
def _add_run(target: np.ndarray, at: int, source: np.ndarray, start: int, length: int) -> None:
    # Explicit vectors: LLVM's own vectoriser leaves runs this short mostly scalar.
    whole = length - length % simd.WIDTH
    for i in range(0, whole, simd.WIDTH):
        simd.store(target, at + i, simd.load(target, at + i) + simd.load(source, start + i))
    for i in range(whole, length):
        target[np.uintp(at + i)] += source[np.uintp(start + i)]


@inline
def add_drive(
    drive: np.ndarray, spikes: np.ndarray, kept: np.ndarray, wiring: Wiring, table: np.ndarray
) -> None:
    """Add the weights of one step's `spikes` to `drive`, but for inputs that are not `kept`."""
    runs, drive_stride, table_stride = wiring
    for neuron in spikes:
        if kept[neuron]:
            at, start, length = runs[neuron, 0], runs[neuron, 1], runs[neuron, 3]
            for run in range(runs[neuron, 2]):
                _add_run(drive, at + run * drive_stride, table, start + run * table_stride, length)


@kernel
def add_table_grad(
    table_grad: np.ndarray,
    drive_grad: np.ndarray,
    offsets: np.ndarray,
    indices: np.ndarray,
    kept: np.ndarray,
    wiring: Wiring,
    first_step: int,
) -> None:
    """The transpose of `add_drive`, over `drive_grad` [batch, some steps, neurons].

    `offsets` is [batch, steps + 1] and `kept` is [batch, inputs].
    """
    runs, drive_stride, table_stride = wiring
    batch, steps, _ = drive_grad.shape
    for sample in range(batch):
        for step in range(steps):
            row, t = drive_grad[sample, step], first_step + step
            for spike in range(offsets[sample, t], offsets[sample, t + 1]):
                neuron = indices[spike]
                if kept[sample, neuron]:
                    start, at, length = runs[neuron, 0], runs[neuron, 1], runs[neuron, 3]
                    for run in range(runs[neuron, 2]):
                        into = at + run * table_stride
                        _add_run(table_grad, into, row, start + run * drive_stride, length)
