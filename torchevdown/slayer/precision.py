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
            backends: Any = torch.backends
            for operation in (backends.cudnn.conv, backends.cuda.matmul):
                if operation.fp32_precision == "tf32":
                    operation.fp32_precision = "ieee"
                    undo.callback(setattr, operation, "fp32_precision", "tf32")
        yield
