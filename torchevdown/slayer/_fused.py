"""The neuron on CUDA, as one kernel launch forward and one backward."""

import math
import warnings
from functools import cache
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

BLOCK = 128  # one lane for each thread of Triton's default four warps


def runs_on(device: torch.device) -> bool:
    """Whether the kernels serve `device`. A CUDA device that they cannot serve gets one warning."""
    return device.type == "cuda" and _launches_on(device)


def run_forward(drive: Tensor) -> tuple[Tensor, Tensor]:
    """The delayed spikes, and the voltages that the backward pass needs."""
    amounts = drive.float().contiguous()
    spikes, record = torch.empty_like(amounts), torch.empty_like(amounts, dtype=torch.int16)
    _launch(_kernels().run_forward, amounts, spikes, record)
    return spikes.to(drive.dtype), record


def run_backward(spike_grad: Tensor, record: Tensor) -> Tensor:
    drive_grad = torch.empty_like(record, dtype=torch.float32)
    _launch(_kernels().run_backward, spike_grad.float().contiguous(), record, drive_grad)
    return drive_grad


def _kernels() -> ModuleType:
    from torchevdown._kernels.slayer import gpu  # late: Triton is slow to import, or missing

    return gpu


def _launch(kernel: Any, *arrays: Tensor) -> None:
    batch, steps, *layout = arrays[0].shape
    neurons = math.prod(layout)
    if programs := -(-batch * neurons // BLOCK):
        with torch.cuda.device_of(arrays[0]):  # Triton launches on the current device
            kernel[(programs,)](*arrays, batch, steps, neurons, BLOCK, enable_fp_fusion=True)


@cache
def _launches_on(device: torch.device) -> bool:
    drive = torch.zeros(1, 1, 1, device=device)
    try:
        run_backward(*run_forward(drive))
    except Exception as error:  # A missing Triton, compiler or header each has its own type.
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        warnings.warn(
            f"SLAYER's neurons loop over time on {device}: with Triton (pip install triton) and a "
            f"C compiler they run faster, as one kernel, with the same spikes ({cause})",
            stacklevel=1,
        )
        return False
    return True
