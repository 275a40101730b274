"""Scaling a new network's weights to its data."""

import torch

from torchevdown.slayer._layers import Conv, Dense
from torchevdown.slayer._networks import Network
from torchevdown.slayer._sparse import respond
from torchevdown.slayer._spikes import SpikeBatch

_LOG2_GAINS = (-4.0, 8.0)
_BISECTIONS = 8


@torch.no_grad()
def scale_to_data(network: Network, samples: SpikeBatch, rate: float = 0.01) -> None:
    """Scale each layer's weights in place, so that it fires at a given mean rate.

    Args:
        network: A new one.
        samples: A dozen training samples are enough.
        rate: In spikes a neuron a step.

    Raises:
        ValueError: No spike reaches a layer, or `rate` is not between 0 and 1.
    """
    network.check_input(samples)
    if not 0 < rate < 1:
        raise ValueError(f"rate is in spikes a neuron a step, between 0 and 1, not {rate}")
    spikes = samples
    for layer in network.layers:
        if not len(spikes.indices):
            raise ValueError(f"no spike reaches {layer}: give more samples, or longer ones")
        if isinstance(layer, Conv | Dense):
            scale_to_rate(layer, spikes, rate)
        spikes = respond(layer, spikes)


@torch.no_grad()
def scale_to_rate(layer: Conv | Dense, spikes: SpikeBatch, rate: float) -> None:
    """Scale one layer's weights in place, so that `spikes` make it fire at `rate`."""
    weight, (low, high) = layer.weight.clone(), _LOG2_GAINS
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        layer.weight.copy_(weight * 2**middle)
        if respond(layer, spikes).rate < rate:
            low = middle
        else:
            high = middle
    layer.weight.copy_(weight * 2**high)
