"""SLAYER's spike-count loss."""

import torch
from torch import Tensor


def spike_count_loss(
    counts: Tensor, labels: Tensor, true_count: float, false_count: float
) -> Tensor:
    """Half the squared distance of a sample's spike counts from their targets, batch-averaged.

    It is left in units of spikes: divided by the steps, the gradients of a deep network's first
    layers would fall to Adam's epsilon.

    Shape:
        - counts: `[batch, classes]`
        - labels: `[batch]`, integers
    """
    if counts.ndim != 2 or labels.shape != counts.shape[:1]:
        raise ValueError(
            "expected counts [batch, classes] and labels [batch], "
            f"not {list(counts.shape)} and {list(labels.shape)}"
        )
    is_true = labels[:, None] == torch.arange(counts.shape[1], device=labels.device)
    if not is_true.any(1).all():
        raise ValueError(f"labels must be integers from 0 to {counts.shape[1] - 1}")
    return (counts - torch.where(is_true, true_count, false_count)).square().sum(1).mean() / 2
