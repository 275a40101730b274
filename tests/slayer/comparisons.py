"""Small networks, and ways to compare two paths through the same layers."""

from contextlib import contextmanager

import pytest
import torch

from torchevdown.slayer import build_network, loihi_neuron

both_kinds = pytest.mark.parametrize("kind", ["nmnist", "gesture"])


def small(kind, size=(11, 9), steps=50, **options):
    return build_network(kind, sensor_size=size, classes=3, hidden=48, steps=steps, **options)


def counts_and_grads(network, run, *leaves):
    torch.manual_seed(1)
    spikes = run()
    loss = network.loss(spikes.sum(1), torch.arange(len(spikes), device=spikes.device) % 3)
    return [spikes, *torch.autograd.grad(loss, [*network.parameters(), *leaves])]


def assert_same_spikes_and_close_grads(actual, expected, tolerance):
    assert expected[0].any() and torch.equal(actual[0].cpu(), expected[0])
    for ours, theirs in zip(actual[1:], expected[1:], strict=True):
        assert theirs.any() and (ours.cpu() - theirs).abs().max() < tolerance * theirs.abs().max()


every_uneven_shape = pytest.mark.parametrize(
    "shape", [(1, 24, 1), (3, 19, 67), (2, 12, 3, 5), (131, 9)], ids=str
)
every_silent_shape = pytest.mark.parametrize(
    "shape", [(0, 5, 3), (2, 5, 0), (2, 1, 3), (2, 2, 3)], ids=str
)


@contextmanager
def matmul_precision(setting):
    original = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision(setting)
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(original)


def random_drive(shape):
    """Sizes from a fraction of a unit to beyond the limit, and a gradient for the spikes."""
    return (torch.randn(shape) + 0.3) * 10 ** (7 * torch.rand(shape) ** 4), torch.randn(shape)


def neuron_spikes_and_grad(drive, spike_grad):
    drive = drive.detach().requires_grad_()
    spikes = loihi_neuron(drive)
    return [spikes, *torch.autograd.grad(spikes, drive, spike_grad)]
