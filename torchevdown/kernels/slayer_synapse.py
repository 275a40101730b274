"""Synapses that do work only where there is a spike.

With channels last, a spike into a dense, convolution or pooling layer adds a few runs of a flat
weight table to runs of the layer's drive. A `Wiring` lists those runs, so one loop serves all three.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic

_LANES = 16


class Wiring(NamedTuple):
    """Where the spikes of each input neuron go."""

    runs: np.ndarray  # int32 [inputs, 4]: start in the drive, start in the table, count, length
    drive_stride: int  # from one run to the next
    table_stride: int


@intrinsic
def _add_lanes(_context: Any, target: Any, at: Any, source: Any, start: Any) -> Any:
    """One explicit vector addition: LLVM's own vectoriser leaves runs this short mostly scalar."""
    if any(array.dtype != types.float32 or array.layout != "C" for array in (target, source)):
        return None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def address(position: int) -> Any:
            array = context.make_array(signature.args[position])
            data = array(context, builder, arguments[position]).data
            vector = ir.VectorType(ir.FloatType(), _LANES)
            element = builder.gep(data, [arguments[position + 1]])
            return builder.bitcast(element, vector.as_pointer())

        into = address(0)
        total = builder.fadd(builder.load(into, align=4), builder.load(address(2), align=4))
        builder.store(total, into, align=4)
        return context.get_dummy_value()

    return types.void(target, types.intp, source, types.intp), generate


@njit(inline="always")
def _add_run(target: np.ndarray, at: int, source: np.ndarray, start: int, length: int) -> None:
    whole = length - length % _LANES
    for i in range(0, whole, _LANES):
        _add_lanes(target, at + i, source, start + i)  # type: ignore[call-arg]
    for i in range(whole, length):
        target[np.uintp(at + i)] += source[np.uintp(start + i)]


@njit(cache=True, nogil=True)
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


@njit(cache=True, nogil=True)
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
    batch, steps, size = drive_grad.shape
    flat = drive_grad.reshape(-1)
    for sample in range(batch):
        for step in range(steps):
            row, t = (sample * steps + step) * size, first_step + step
            for spike in range(offsets[sample, t], offsets[sample, t + 1]):
                neuron = indices[spike]
                if kept[sample, neuron]:
                    start, at, length = row + runs[neuron, 0], runs[neuron, 1], runs[neuron, 3]
                    for run in range(runs[neuron, 2]):
                        into = at + run * table_stride
                        _add_run(table_grad, into, flat, start + run * drive_stride, length)
