"""Loihi's neuron on dense tensors, on any device."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from torchevdown._kernels.slayer.neuron import (
    DRIVE_LIMIT,
    RECORD_FLOOR,
    RECORD_SHIFT,
    charge,
    fire,
    step_back,
)
from torchevdown.slayer import _fused as fused


def loihi_neuron(drive: Tensor) -> Tensor:
    """Loihi's current-based integrate-and-fire neuron, as one op with SLAYER's backward pass.

    With `z` the drive, `trunc` rounding toward zero, and everything zero at step 0::

        u[t] = trunc(u[t-1] * 3/4) + 64 * trunc(z[t])
        h[t] = trunc(v[t-1] * 31/32) + u[t]
        s[t] = h[t] > 5120
        v[t] = 0 if s[t] else h[t]

    The output at step `t` is `s[t-1]`. With `V` equal to `v`, but 128 at a spike, and `eps` the
    response of `v` to a unit of drive without the rounding::

        dL/dz[t] = sum over k >= 0 of eps[k] * rho[t+k] * dL/ds[t+k]
        rho[t]   = exp(-|V[t] - 5120| / 5120) / (195 * 5120)

    Args:
        drive: The weighted input of each step.

    Returns:
        The spikes.

    Raises:
        ValueError: The drive has no time axis.

    Shape:
        - drive: `[batch, steps, *]`
        - output: the same, of zeros and ones
    """
    _check_shape(drive)
    return _LoihiNeuron.apply(drive)


def loihi_voltage(drive: Tensor) -> Tensor:
    """Compute the voltage `V` of `loihi_neuron`, as the chip reports it.

    Args:
        drive: The weighted input of each step.

    Returns:
        int32, of the drive's shape.

    Raises:
        ValueError: The drive has no time axis.
    """
    _check_shape(drive)
    return _integrate(drive.detach())[1]


def _check_shape(drive: Tensor) -> None:
    if drive.ndim < 2 or drive.shape[1] == 0:
        raise ValueError(f"the drive must be [batch, steps, ...], not {list(drive.shape)}")


def _integrate(drive: Tensor) -> tuple[Tensor, Tensor]:
    limit = float(DRIVE_LIMIT)
    amounts = drive.float().clamp(-limit, limit).int()
    spikes, reported = torch.zeros_like(drive), torch.zeros_like(amounts)
    current = voltage = torch.zeros_like(amounts[:, 0])
    for t in range(1, drive.shape[1]):
        current, voltage = charge(current, voltage, amounts[:, t])
        spikes[:, t], voltage, reported[:, t] = fire(voltage)
    return spikes, reported


def _run_forward(drive: Tensor) -> tuple[Tensor, Tensor]:
    spikes, voltage = _integrate(drive)
    spikes[:, -1] = 0  # rolls round to step 0
    return spikes.roll(1, dims=1), (voltage >> RECORD_SHIFT).clamp_(min=RECORD_FLOOR).short()


def _run_backward(spike_grad: Tensor, record: Tensor) -> Tensor:
    drive_grad = torch.zeros_like(spike_grad)
    current_grad = voltage_grad = torch.zeros_like(spike_grad[:, 0], dtype=torch.float32)
    for t in range(spike_grad.shape[1] - 2, 0, -1):
        current_grad, voltage_grad = step_back(
            current_grad, voltage_grad, spike_grad[:, t + 1].float(), record[:, t].float()
        )
        drive_grad[:, t] = current_grad
    return drive_grad


class _LoihiNeuron(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, drive: Tensor) -> Tensor:
        ctx.is_fused = fused.runs_on(drive.device)
        spikes, record = (fused.run_forward if ctx.is_fused else _run_forward)(drive)
        ctx.save_for_backward(record)
        return spikes

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, spike_grad: Tensor) -> Tensor:
        run = fused.run_backward if ctx.is_fused else _run_backward
        return run(spike_grad, *ctx.saved_tensors)
