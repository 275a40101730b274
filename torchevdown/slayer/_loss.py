"""SLAYER's spike-count loss."""

import torch
from torch import Tensor

# SLAYER filters the error with the neuron's response, and this is that response's sum. Without
# it, the gradient of the gesture network's first layer falls to Adam's epsilon.
LOSS_SCALE = 8192


def spike_count_loss(
    counts: Tensor, labels: Tensor, true_count: float, false_count: float
) -> Tensor:
    """`LOSS_SCALE` times half the squared distance of a sample's counts from their targets.

    It is averaged over the batch.

    Args:
        counts: Each output's spikes.
        labels: The true classes.
        true_count: The target of the true class.
        false_count: That of the others.

    Returns:
        A scalar.

    Raises:
        ValueError: The shapes do not match, or a label is not a class.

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
    are_classes = is_true.any(1).all()
    complaint = f"labels must be integers from 0 to {counts.shape[1] - 1}"
    if labels.is_cuda:  # on the device, as in torch's own losses, so that the host does not wait
        torch._assert_async(are_classes, complaint)
    elif not are_classes:
        raise ValueError(complaint)
    errors = counts - torch.where(is_true, true_count, false_count)
    return errors.square().sum(1).mean() * (LOSS_SCALE / 2)
