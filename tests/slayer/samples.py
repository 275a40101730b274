"""Seeded samples, and plain versions of the model to compare with."""

import numpy as np
import torch

from tests.recordings import TONIC_DTYPE
from torchevdown.slayer import SpikeBatch


def random_events(rng, size, steps, count):
    events = np.empty(count, TONIC_DTYPE)
    events["x"], events["y"] = rng.integers(size[0], size=count), rng.integers(size[1], size=count)
    events["t"] = np.sort(rng.integers(steps * 1000, size=count))
    events["p"] = rng.integers(2, size=count)
    return events


def random_batch(size, steps, batch=3, density=0.05, seed=0):
    rng, count = np.random.default_rng(seed), int(size[0] * size[1] * 2 * steps * density)
    samples = [random_events(rng, size, steps, count) for _ in range(batch)]
    return SpikeBatch.from_events(samples, size, steps)


def stripes(size, steps, count, batch, seed):
    """Three classes: the third of the sensor's width that holds the events."""
    rng, third = np.random.default_rng(seed), size[0] // 3
    labels = np.arange(batch) % 3
    samples = [random_events(rng, (third, size[1]), steps, count) for _ in labels]
    for events, label in zip(samples, labels, strict=True):
        events["x"] += label * third
    return SpikeBatch.from_events(samples, size, steps), torch.from_numpy(labels)


def fit(network, spikes, labels, updates, rate):
    """Adam at `rate` times each layer's spread. Returns the loss before each update."""
    groups = [{"params": [p], "lr": rate * p.std().item()} for p in network.parameters()]
    optimizer, losses = torch.optim.Adam(groups), []
    for _ in range(updates):
        optimizer.zero_grad()
        loss = network.loss(network(spikes), labels)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


def cosine(a, b):
    a, b = a.double().flatten(), b.double().flatten()
    return float(a @ b / (a.norm() * b.norm()))


def plain_neuron(drive):
    """Delayed spikes and reported voltages of one neuron, in Python's numbers."""
    u = v = 0
    spikes, voltages = [0, 0], [0]
    for z in drive[1:]:
        u = int(u * 3072 / 4096) + 64 * int(z)
        v = int(v * 3968 / 4096) + u
        spikes.append(int(v > 5120))
        voltages.append(128 if v > 5120 else v)
        v = 0 if v > 5120 else v
    return spikes[:-1], voltages
