"""One step of Loihi's neuron, forward and backward.

These are plain functions without branches, so the same text serves scalars in a compiled loop,
blocks in a Triton kernel and whole tensors. `torchevdown.slayer._neuron` gives the equations.
"""

from typing import Any

import numpy as np
from numba.extending import overload, register_jitable

THRESHOLD = 5120
VOLTAGE_AT_SPIKE = 128
WEIGHT_SHIFT = 6
CURRENT_SHIFT = 2  # the current loses 1/4 a step
VOLTAGE_SHIFT = 5  # the voltage loses 1/32 a step
RESPONSE_PEAK = 195

# The voltage reaches 8192 times a steady drive, so this keeps it within 32 bits.
DRIVE_LIMIT = np.float32(2**17)

# The backward pass reads voltages from 16 bits, in units of 4. At the floor its slope is 3e-12
# of the peak.
RECORD_SHIFT = 2
RECORD_FLOOR = -(2**15)

_ONE, _HALF, _SIXTH, _TWENTY_FOURTH = (np.float32(1 / n) for n in (1, 2, 6, 24))
_SQUARINGS = 6
_EXPONENT_SCALE = np.float32(2**RECORD_SHIFT / THRESHOLD / 2**_SQUARINGS)
_RECORDED_THRESHOLD = np.float32(THRESHOLD >> RECORD_SHIFT)
_SLOPE_SCALE = np.float32(2**WEIGHT_SHIFT / RESPONSE_PEAK / THRESHOLD)
_CURRENT_POLE = np.float32(1 - 2**-CURRENT_SHIFT)
_VOLTAGE_POLE = np.float32(1 - 2**-VOLTAGE_SHIFT)
_TINY = np.float32(1e-20)


def _narrow(value: Any) -> Any:
    """Numba widens integer arithmetic to 64 bits, which halves a vector. This casts it back."""
    return value


@overload(_narrow, strict=False)
def _narrow_compiled(value: Any) -> Any:
    return lambda value: np.int32(value)


@register_jitable
def _leak(value: Any, shift: int) -> Any:
    """`trunc(value * (1 - 2**-shift))`, with no intermediate wider than `value`."""
    lost = _narrow(value >> shift)
    rounds_up = (value > 0) & (_narrow(lost << shift) != value)
    return _narrow(value - (lost + rounds_up))


@register_jitable
def charge(current: Any, voltage: Any, drive: Any) -> tuple[Any, Any]:
    """The next current, and the voltage before any reset, from integers."""
    current = _narrow(_leak(current, CURRENT_SHIFT) + (drive << WEIGHT_SHIFT))
    return current, _narrow(_leak(voltage, VOLTAGE_SHIFT) + current)


@register_jitable
def fire(voltage: Any) -> tuple[Any, Any, Any]:
    """The spike, the voltage after the reset, and the voltage that Loihi reports."""
    spike = voltage > THRESHOLD
    voltage = _narrow(voltage * (voltage <= THRESHOLD))
    return spike, voltage, _narrow(voltage + spike * VOLTAGE_AT_SPIKE)


@register_jitable
def _closeness(record: Any) -> Any:
    """`exp(-|V - threshold| / threshold)`, as a polynomial: a call to exp would not vectorise."""
    x = (record - _RECORDED_THRESHOLD) * _EXPONENT_SCALE
    value = (((x * _TWENTY_FOURTH + _SIXTH) * x + _HALF) * x + _ONE) * x + _ONE
    for _ in range(_SQUARINGS):
        value = value * value
    return value


@register_jitable
def step_back(
    current_grad: Any, voltage_grad: Any, spike_grad: Any, record: Any
) -> tuple[Any, Any]:
    """Both gradients one step earlier, in float32. The current's is also the drive's."""
    voltage_grad = voltage_grad * _VOLTAGE_POLE + spike_grad * _SLOPE_SCALE * _closeness(record)
    voltage_grad = voltage_grad + _TINY - _TINY  # rounds away what would decay into denormals
    return current_grad * _CURRENT_POLE + voltage_grad + _TINY - _TINY, voltage_grad
