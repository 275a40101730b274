import pytest
import torch
from torch.nn import functional

from tests.slayer.samples import random_batch
from torchevdown.slayer import Conv, Dense, Pool, loihi_neuron, run_sparse


def even(weight):
    return weight + (2 * (weight / 2).round() - weight).detach()


CASES = {
    "dense": (
        lambda: Dense((6, 10, 2), 37),
        lambda x, layer: torch.einsum("nchw,hwco->no", x, even(layer.weight))[..., None, None],
    ),
    "conv": (
        lambda: Conv((6, 10, 2), 7, 5),
        lambda x, layer: functional.conv2d(x, even(layer.weight), padding=2),
    ),
    "conv wider than its input": (
        lambda: Conv((6, 10, 2), 16, 13),
        lambda x, layer: functional.conv2d(x, even(layer.weight), padding=6),
    ),
    "pool": (
        lambda: Pool((6, 10, 2), (2, 5)),
        lambda x, layer: functional.avg_pool2d(x, (3, 2), divisor_override=1) * 28,
    ),
}


@pytest.mark.parametrize("sparse", [True, False])
@pytest.mark.parametrize("case", CASES)
def test_a_layer_is_torchs_own_synapse_followed_by_the_neuron(case, sparse):
    build, synapse = CASES[case]
    layer, frames = build(), random_batch((10, 6), 40).to_frames().requires_grad_()
    drive = synapse(frames.flatten(0, 1), layer).movedim(1, -1).reshape(3, 40, -1)
    expected, flat = loihi_neuron(drive), frames.movedim(2, -1).flatten(2)
    actual = run_sparse([layer], flat) if sparse else layer(flat)
    assert expected.any() and torch.equal(actual, expected)

    output_grad, leaves = torch.randn_like(expected), [frames, *layer.parameters()]
    grads = (torch.autograd.grad(out, leaves, output_grad) for out in (actual, expected))
    for ours, theirs in zip(*grads, strict=True):
        torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-4 * theirs.abs().max().item())


def test_one_spike_gets_through_a_pool_that_does_not_divide():
    spikes = torch.zeros(1, 60, 5, 7)
    spikes[0, 3, 4, 3] = 1
    counts = run_sparse([Pool((5, 7, 1), (3, 4))], spikes.flatten(2)).sum(1).reshape(3, 4)
    assert counts.nonzero().tolist() == [[2, 1]] and counts.sum() == 1


def test_a_layer_that_fires_at_every_step_loses_no_spike():
    layer = Dense((1, 1, 1), 19)
    layer.weight.data.fill_(100)
    assert run_sparse([layer], torch.ones(2, 90, 1)).sum() == 2 * 88 * 19


def test_dropout_silences_an_input_for_a_whole_sample_and_only_in_training():
    layer, spikes = Dense((1, 1, 200), 200, dropout=0.25), torch.ones(2, 30, 200)
    layer.weight.data[0, 0] = 100 * torch.eye(200)
    counts = run_sparse([layer], spikes).sum(1)
    assert counts.unique().tolist() == [0, 28] and not torch.equal(counts[0], counts[1])
    assert (counts == 0).float().mean() == pytest.approx(0.25, abs=0.07)
    assert (run_sparse([layer.eval()], spikes).sum(1) == 28).all()
