"""Loihi's neuron over a whole clip, as Triton kernels. Only this module needs Triton.

Arrays are contiguous `[batch, steps, neurons]`. A lane is one neuron of one sample, and keeps its
state in registers from the first step to the last.
"""

from types import FunctionType, ModuleType
from typing import Any

import numpy as np
import triton
import triton.language as tl

from torchevdown._kernels.slayer import neuron


def _for_triton(module: ModuleType) -> dict[str, Any]:
    """A copy of the module's names, with its functions and numbers in the forms Triton reads."""
    # The compiler evaluates annotations, and the interpreter looks for `tl` among the globals.
    names = vars(module) | {"Any": tl.tensor, "tl": tl}
    for name, value in vars(module).items():
        if isinstance(value, int | np.floating):
            names[name] = tl.constexpr(np.asarray(value).item())
        elif isinstance(value, FunctionType) and value.__module__ == module.__name__:
            names[name] = triton.jit(FunctionType(value.__code__, names))
    return names


_rule = _for_triton(neuron)
_charge, _fire, _step_back = _rule["charge"], _rule["fire"], _rule["step_back"]
_DRIVE_LIMIT = _rule["DRIVE_LIMIT"]
_RECORD_SHIFT, _RECORD_FLOOR = _rule["RECORD_SHIFT"], _rule["RECORD_FLOOR"]

_for_any_size = triton.jit(do_not_specialize=["batch", "steps", "neurons"])


@triton.jit
def _places(
    step: tl.tensor, batch: tl.tensor, steps: tl.tensor, neurons: tl.tensor, block: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """This program's offsets at `step`, in 64 bits, and which of its lanes exist."""
    lane = tl.program_id(0).to(tl.int64) * block + tl.arange(0, block)
    sample = lane // neurons
    return (sample * steps + step) * neurons + lane % neurons, sample < batch


@_for_any_size
def run_forward(
    drive: tl.tensor,
    spikes: tl.tensor,
    record: tl.tensor,
    batch: tl.tensor,
    steps: tl.tensor,
    neurons: tl.tensor,
    block: tl.constexpr,
) -> None:
    """From float32 `drive`, fill the delayed float32 `spikes` and the int16 voltage `record`."""
    at, exists = _places(0, batch, steps, neurons, block)
    current = tl.full([block], 0, tl.int32)
    voltage = tl.full([block], 0, tl.int32)
    fired = tl.full([block], 0, tl.int1)
    for t in range(steps):
        amount = tl.load(drive + at, exists & (t > 0), other=0.0)  # the neurons skip step 0
        amount = tl.minimum(tl.maximum(amount, -_DRIVE_LIMIT), _DRIVE_LIMIT)
        tl.store(spikes + at, fired.to(tl.float32), exists)
        current, voltage = _charge(current, voltage, amount.to(tl.int32))
        fired, voltage, reported = _fire(voltage)
        recorded = tl.maximum(reported >> _RECORD_SHIFT, _RECORD_FLOOR)
        tl.store(record + at, recorded.to(tl.int16), exists)
        at += neurons


@_for_any_size
def run_backward(
    spike_grad: tl.tensor,
    record: tl.tensor,
    drive_grad: tl.tensor,
    batch: tl.tensor,
    steps: tl.tensor,
    neurons: tl.tensor,
    block: tl.constexpr,
) -> None:
    """From the delayed spikes' gradient and the `record`, fill the drive's. Both are float32."""
    at, exists = _places(steps - 1, batch, steps, neurons, block)
    current_grad = tl.full([block], 0, tl.float32)
    voltage_grad = tl.full([block], 0, tl.float32)
    delayed_grad = tl.full([block], 0, tl.float32)
    for t in range(steps - 1, -1, -1):
        recorded = tl.load(record + at, exists, other=0).to(tl.float32)
        current_grad, voltage_grad = _step_back(current_grad, voltage_grad, delayed_grad, recorded)
        delayed_grad = tl.load(spike_grad + at, exists, other=0.0)
        tl.store(drive_grad + at, tl.where(t > 0, current_grad, 0.0), exists)
        at -= neurons
