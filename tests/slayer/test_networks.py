import json

import numpy as np
import pytest
import torch

from tests.recordings import TONIC_DTYPE
from tests.slayer.comparisons import (
    assert_same_spikes_and_close_grads,
    both_kinds,
    counts_and_grads,
    small,
)
from tests.slayer.samples import fit, random_batch, stripes
from torchevdown.slayer import SpikeBatch, build_network, scale_to_data, spike_count_loss
from torchevdown.slayer import _sparse as sparse


@both_kinds
@pytest.mark.parametrize("size", [(11, 9), (37, 5), (1, 2)])
def test_sparse_and_dense_paths_give_the_same_spikes_and_close_gradients(kind, size, monkeypatch):
    monkeypatch.setattr(sparse, "_CHUNK_VALUES", 1000)  # so that the state must carry over
    network, batch = small(kind, size, dropout=0.1), random_batch(size, 50, density=0.2)
    scale_to_data(network, batch, 0.05)
    frames = batch.to_frames().requires_grad_()
    dense = counts_and_grads(
        network, lambda: network.stack(frames.movedim(2, 4).flatten(2)), frames
    )
    from_frames = counts_and_grads(network, lambda: network.output_spikes(frames), frames)
    from_batch = counts_and_grads(network, lambda: network.output_spikes(batch))
    assert_same_spikes_and_close_grads(from_frames, dense, 1e-4)
    assert_same_spikes_and_close_grads(from_batch, dense[:-1], 1e-4)


@both_kinds
def test_no_tensor_stays_behind_on_the_cpu_when_the_device_is_another(kind):
    network = small(kind, steps=4).to("meta")
    network(random_batch((11, 9), 4).to("meta")).sum().backward()
    assert all(p.grad.is_meta for p in network.parameters())


@pytest.mark.parametrize(("kind", "size"), [("nmnist", (34, 34)), ("gesture", (64, 64))])
def test_a_seed_gives_the_same_bits_whatever_the_thread_count(kind, size):
    batch, results = random_batch(size, 80, batch=5, density=0.01), []
    for threads in (1, 2, 3):
        torch.set_num_threads(threads)
        torch.manual_seed(0)
        network = build_network(kind, sensor_size=size, steps=80)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(sparse, "_VALUES_PER_THREAD", 1)
            results.append(counts_and_grads(network, lambda n=network: n.output_spikes(batch)))
    for other in results[1:]:
        assert all(torch.equal(a, b) for a, b in zip(results[0], other, strict=True))


@both_kinds
def test_frozen_layers_and_autocast_leave_the_other_gradients_as_they_were(kind):
    network, batch = small(kind).eval(), random_batch((11, 9), 50)
    expected = counts_and_grads(network, lambda: network.output_spikes(batch))[-1]
    network.stack[:-1].requires_grad_(False)
    with torch.autocast("cpu"):
        network.loss(network(batch), torch.arange(3)).backward()
    assert [p.grad is None for p in network.parameters()][-2:] == [True, False]
    assert torch.equal(network.stack[-1].weight.grad, expected)


@both_kinds
@pytest.mark.parametrize(("size", "events"), [((6, 4), 30), ((18, 12), 30), ((18, 12), 3000)])
def test_training_from_scratch_learns_at_any_size_and_density(kind, size, events):
    network = small(kind, size, steps=100)
    train, labels = stripes(size, 100, events, 12, seed=0)
    scale_to_data(network, train)
    fit(network, train, labels, updates=40, rate=0.03)
    held_out, labels = stripes(size, 100, events, 18, seed=1)
    assert (network.eval()(held_out).argmax(1) == labels).float().mean() > 0.85


@both_kinds
def test_scaling_to_data_gives_the_rate_and_gradients_far_above_adams_epsilon(kind):
    network, batch = small(kind, (20, 20), 200).eval(), random_batch((20, 20), 200, density=0.002)
    scale_to_data(network, batch, rate=0.02)
    spikes = batch.to_dense()
    for layer in network.layers:
        spikes = sparse.run_sparse([layer], spikes)
        if hasattr(layer, "weight"):
            assert spikes.mean().item() == pytest.approx(0.02, rel=0.3)
    network.loss(network(batch), torch.arange(3)).backward()
    assert all(p.grad[p.grad != 0].abs().median() > 1e-5 for p in network.parameters())


@both_kinds
@pytest.mark.parametrize("steps", [1, 2, 30])
def test_samples_with_no_events_give_no_spikes_and_zero_gradients(kind, steps):
    network = small(kind, steps=steps)
    empty = SpikeBatch.from_events([np.empty(0, TONIC_DTYPE)] * 2, (11, 9), steps)
    results = counts_and_grads(network, lambda: network.output_spikes(empty))
    assert not any(result.any() for result in results)
    with pytest.raises(ValueError, match="no spike reaches"):
        scale_to_data(network, empty)


@both_kinds
def test_plain_values_and_the_state_dict_rebuild_a_network(kind):
    network, batch = small(kind).eval(), random_batch((11, 9), 50)
    rebuilt = build_network(**json.loads(json.dumps(network.config))).eval()
    rebuilt.load_state_dict(network.state_dict())
    assert network(batch).any() and torch.equal(rebuilt(batch), network(batch))


def test_the_loss_is_half_the_squared_distance_from_targets_that_follow_the_steps():
    counts, labels = torch.tensor([[30.0, 5, 8], [5, 26, 5]]), torch.tensor([0, 1])
    assert small("nmnist", steps=150).loss(counts, labels) == 8192 * (3**2 + 4**2) / 2 / 2
    assert small("gesture", steps=1450).loss(torch.tensor([[30.0, 180, 30]]), labels[1:]) == 0
    with pytest.raises(ValueError, match="from 0 to 2"):
        spike_count_loss(counts, labels + 2, 60, 10)


@pytest.mark.parametrize(
    ("spikes", "cause"),
    [
        (random_batch((9, 11), 5), "from a 9x11"),
        (torch.zeros(1, 5, 2, 11, 9), r"\[batch, steps, 2, 9, 11\]"),
        (torch.full((1, 5, 2, 9, 11), 2.0), "clamp"),
        (random_batch((11, 9), 5).to("meta"), "the network on cpu"),
    ],
)
def test_input_that_does_not_fit_is_refused_with_its_cause(spikes, cause):
    with pytest.raises(ValueError, match=cause):
        small("nmnist")(spikes)


@pytest.mark.parametrize("option", [{"kind": "mnist"}, {"hidden": 0}, {"dropout": 1}])
def test_a_bad_option_is_named(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        build_network(**{"kind": "nmnist"} | option)
