"""Carrying a trained network to a downscaled sensor."""

import copy

import numpy as np
import torch
from torch import Tensor

from torchevdown.slayer._calibration import scale_to_rate
from torchevdown.slayer._layers import WEIGHT_STEP, Conv, Dense, Pool, even_cells, quantize
from torchevdown.slayer._networks import Network, build_network
from torchevdown.slayer._sparse import respond
from torchevdown.slayer._spikes import Shape, SpikeBatch

_LEAST_SHARE_OF_RATE = 0.5


@torch.no_grad()
def transfer(
    network: Network,
    before: SpikeBatch,
    after: SpikeBatch,
    cells: np.ndarray | Tensor | None = None,
) -> Network:
    """A new network for the sensor and the steps of `after`, with the mean drive restored.

    Each layer's weights are scaled in turn, but for the output's: scaling those too moves the
    counts away from their targets. Averaging blurs away the peaks that fire a neuron, so any layer
    left with under half its old firing rate is then raised to that.

    Args:
        network: trained on the sensor of `before`. It is left as it is.
        before: some training samples.
        after: the same samples, downscaled.
        cells: each pixel's cell `cy * w + cx`, as integers `[height, width]`, or -1 outside
            a crop. By default pixel `x` goes to `x * w // width`.

    Returns:
        The new network, on the old one's device.

    Raises:
        ValueError: The samples or the cells do not match, or nothing drives a layer.
    """
    network.check_input(before)
    if len(before) != len(after):
        raise ValueError(
            f"{len(before)} samples before downscaling do not match {len(after)} after"
        )
    source = copy.deepcopy(network).cpu()
    before, after = before.to("cpu"), after.to("cpu")
    # The place of each original pixel in the layer at hand, in either network.
    new_places = _checked_cells(cells, before.shape, after.shape)
    old_places = (new_places >= 0).nonzero()[:, 0]
    new_places = new_places[old_places]
    config = network.config
    config.update(sensor_size=after.shape[1::-1], steps=after.steps)
    with torch.random.fork_rng(devices=[]):
        target = build_network(**config)
    generator = torch.Generator().manual_seed(0)
    for old, new in zip(source.layers, target.layers, strict=True):
        old_output = respond(old, before)
        if isinstance(old, Pool) and isinstance(new, Pool):
            old_places, new_places = old.cells[old_places], new.cells[new_places]
        elif isinstance(old, Conv | Dense) and isinstance(new, Conv | Dense):
            if new is target.layers[-1]:
                new.weight.copy_(old.weight)
            else:
                weight = quantize(old.weight)
                if isinstance(new, Dense):
                    weight = _average(weight, old_places, new_places, new.in_shape)
                _restore_drive(new, weight, after, _mean_drive(old, before), generator)
            if respond(new, after).rate < (least := old_output.rate * _LEAST_SHARE_OF_RATE):
                scale_to_rate(new, after, least)
        before, after = old_output, respond(new, after)
    return target.to(next(network.parameters()).device).train(network.training)


def _checked_cells(cells: np.ndarray | Tensor | None, old: Shape, new: Shape) -> Tensor:
    if cells is None:
        if new[0] > old[0] or new[1] > old[1]:
            raise ValueError(f"cannot transfer {old[1]}x{old[0]} to the larger {new[1]}x{new[0]}")
        return even_cells(old[:2], new[:2]).flatten()
    values = np.asarray(cells.cpu() if isinstance(cells, Tensor) else cells)
    if values.shape != old[:2] or values.dtype.kind not in "iu":
        raise ValueError(
            f"cells must be integers of shape {old[:2]}, not {values.dtype} of {values.shape}"
        )
    if values.min() < -1 or values.max() >= new[0] * new[1]:
        raise ValueError(f"cells must be from 0 to {new[0] * new[1] - 1}, for {new[1]}x{new[0]}")
    return torch.from_numpy(values.astype(np.int64).reshape(-1))


def _average(weight: Tensor, old_places: Tensor, new_places: Tensor, shape: Shape) -> Tensor:
    """Give each new place the mean of the dense weights that its pixels had."""
    places, old_count = shape[0] * shape[1], weight.shape[0] * weight.shape[1]
    pairs, pixels = (new_places * old_count + old_places).unique(return_counts=True)
    shares = pixels / new_places.bincount(minlength=places)[pairs // old_count]
    parts = weight.flatten(0, 1)[pairs % old_count] * shares[:, None, None]
    total = weight.new_zeros(places, *weight.shape[2:]).index_add_(0, pairs // old_count, parts)
    return total.unflatten(0, shape[:2])


def _mean_drive(layer: Conv | Dense, spikes: SpikeBatch) -> float:
    """The size of a neuron's drive, averaged over a sample: signed means would cancel."""
    drive = layer.drive(spikes.counts().double(), layer.table().double())
    return float(drive.abs().sum()) / drive.numel() / spikes.steps


def _restore_drive(
    layer: Conv | Dense, weight: Tensor, spikes: SpikeBatch, goal: float, generator: torch.Generator
) -> None:
    # Dither makes rounding unbiased: without it, weights of 2 scaled by 0.4 would all vanish.
    dither = (torch.rand(weight.shape, generator=generator) - 0.5) * (0.99 * WEIGHT_STEP)
    gain = 1.0
    for _ in range(2):  # the second pass takes in what rounding does at the new scale
        layer.weight.copy_(weight * gain + dither)
        drive = _mean_drive(layer, spikes)
        if not (drive and goal):
            raise ValueError(
                f"nothing drives {layer} {'after' if goal else 'before'} downscaling: "
                "give more samples, or keep more events"
            )
        gain *= goal / drive
    layer.weight.copy_(weight * gain + dither)
