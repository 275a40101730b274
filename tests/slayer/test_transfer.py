from functools import cache

import numpy as np
import pytest
import torch

from tests.recordings import DATA, digits, gestures, needs_data
from tests.slayer.samples import cosine, fit, random_batch, random_events
from torchevdown.slayer import SpikeBatch, build_network, load_published, quantize, transfer


def downscale(samples, size, steps, factor, keep):
    """The batches before and after, and the cell of each pixel."""
    rng, small = np.random.default_rng(0), [-(-side // factor) for side in size]
    kept = [events[rng.random(len(events)) < keep] for events in samples]
    for events in kept:
        events["x"] //= factor
        events["y"] //= factor
    y, x = np.indices(size[::-1]) // factor
    before = SpikeBatch.from_events(samples, size, steps)
    return before, SpikeBatch.from_events(kept, small, steps), y * small[0] + x


@pytest.mark.parametrize("kind", ["nmnist", "gesture"])
def test_with_no_downscaling_the_spikes_stay_and_so_does_the_random_state(kind):
    network = build_network(kind, sensor_size=(12, 10), hidden=32, steps=60).eval()
    batch, state = random_batch((12, 10), 60), torch.get_rng_state()
    same = transfer(network, batch, batch)
    assert torch.equal(torch.get_rng_state(), state)
    assert network(batch).any() and torch.equal(same(batch), network(batch))


@pytest.mark.parametrize("keep", [1, 0.05])
def test_weights_are_cell_means_scaled_to_restore_the_drive(keep):
    network = build_network("nmnist", sensor_size=(10, 7), hidden=16, steps=200)
    network.layers[0].weight.data.mul_(10).add_(20)
    original = quantize(network.layers[0].weight).detach()
    samples = [random_events(np.random.default_rng(n), (10, 7), 200, 2000) for n in range(4)]
    before, after, cells = downscale(samples, (10, 7), 200, 4, keep)
    new = quantize(transfer(network, before, after, cells).layers[0].weight).detach()
    means = torch.stack([original[torch.from_numpy(cells == cell)].mean(0) for cell in range(6)])
    assert new.shape == (2, 3, 2, 16) and cosine(new, means) > 0.998
    drive_before = (before.to_dense() @ original.flatten(0, 2)).mean()
    assert abs((after.to_dense() @ new.flatten(0, 2)).mean() / drive_before - 1) < 0.03
    assert torch.equal(quantize(network.layers[0].weight), original)


@cache
def published(kind):
    pairs = digits("Train")[::25] if kind == "nmnist" else [i[::-1] for i in gestures().items()][:3]
    samples, labels = zip(*pairs, strict=True)
    return load_published(DATA / "slayer" / kind), samples, torch.tensor(labels)


@needs_data
@pytest.mark.parametrize("kind", ["nmnist", "gesture"])
@pytest.mark.parametrize(
    ("factor", "keep"), [(2, 0.01), (3, 1), (4, 0.1), (8, 1), (8, 0.01), (11, 1)]
)
def test_published_weights_fire_and_train_on_a_smaller_sensor(kind, factor, keep):
    network, samples, labels = published(kind)
    before, after, cells = downscale(samples, network.sensor_size[:2], 250, factor, keep)
    small = transfer(network, before, after, cells)
    with torch.no_grad():
        assert small(after).sum(1).mean() > 5
    losses = fit(small, after, labels, updates=6, rate=0.01)
    assert losses[-1] < losses[0]
    assert all(p.grad.abs().mean() > 1e-5 for p in small.parameters())


def test_what_cannot_be_transferred_is_refused_with_its_cause():
    network = build_network("nmnist", sensor_size=(8, 8), hidden=8)
    before, after = random_batch((8, 8), 20), random_batch((2, 2), 20)
    for arguments, cause in (
        ((random_batch((2, 2), 20, density=0),), "keep more events"),
        ((random_batch((2, 2), 20, batch=1),), "do not match"),
        ((random_batch((9, 9), 20),), "larger"),
        ((after, np.zeros((8, 8))), "must be integers"),
        ((after, np.full((8, 8), 4)), "from 0 to 3"),
    ):
        with pytest.raises(ValueError, match=cause):
            transfer(network, before, *arguments)
