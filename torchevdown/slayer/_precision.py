"""Keeping torch's faster number formats away from sums that must be exact."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch


@contextmanager
def full_precision(device: torch.device) -> Iterator[None]:
    """Turn off autocast and TF32, whose 8 to 11 significant bits would change spikes."""
    with ExitStack() as undo:
        if torch.amp.is_autocast_available(device.type):
            undo.enter_context(torch.autocast(device.type, enabled=False))
        if device.type == "cuda":
            _turn_off_tf32(undo)
        yield


def _turn_off_tf32(undo: ExitStack) -> None:
    """torch has a setting for all, one for CUDA, and one for each operation.

    Reading one gives what it inherits, so writing that back would stop it from inheriting. An
    operation is therefore touched only if its own setting overrides CUDA's.
    """
    backends: Any = torch.backends
    cuda, operations = backends.cudnn, (backends.cudnn.conv, backends.cuda.matmul)
    if all(operation.fp32_precision != "tf32" for operation in operations):
        return
    for_all, backends.fp32_precision = backends.fp32_precision, "none"
    undo.callback(setattr, cuda, "fp32_precision", cuda.fp32_precision)
    backends.fp32_precision, cuda.fp32_precision = for_all, "ieee"
    for operation in operations:
        if operation.fp32_precision == "tf32":
            operation.fp32_precision = "ieee"
            undo.callback(setattr, operation, "fp32_precision", "tf32")
