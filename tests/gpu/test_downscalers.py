import copy

import numpy as np
import pytest
import torch

from tests.downscalers.methods import every_method, every_streaming_method
from tests.synthetic import random_events
from torchevdown import Events, LIFPool, ToFrames

SIZE = (14, 9)
EVENTS = random_events(5000, SIZE, 120_000)


@every_method
@pytest.mark.parametrize("count", [len(EVENTS), 0])
def test_events_come_back_on_their_device(method, count, device):
    expected = method(SIZE, 4)(EVENTS[:count])
    actual = method(SIZE, 4).to(device)(Events.from_numpy(EVENTS[:count]).to(device))
    assert actual.t.device == device and bool(len(actual)) == bool(count)
    assert np.array_equal(actual.numpy(), expected)


@every_streaming_method
def test_a_stream_answers_on_the_device_of_its_events(method, device):
    stream, events = method(SIZE, 4).stream(), Events.from_numpy(EVENTS).to(device)
    parts = [stream.push(events[:2000]), stream.push(events[2000:]), stream.flush()]
    assert all(part.t.device == device for part in parts)
    assert np.array_equal(np.concatenate([p.numpy() for p in parts]), method(SIZE, 4)(EVENTS))


@pytest.mark.parametrize("synapse", ["conductance", "current"])
def test_the_norse_layer_gives_the_cpus_spikes_and_gradient(synapse, device):
    pool = LIFPool(SIZE, 4, dt=1000, synapse=synapse, learnable=True)
    layer = pool.layer(time_window=1000, batch_first=False)
    moved = copy.deepcopy(layer).to(device)
    frames = ToFrames(SIZE, time_window=1000, steps=150)(EVENTS)
    expected, (actual, state) = layer(frames)[0], moved(frames.to(device))
    assert actual.device == state.v.device == device
    # Floats round differently there, which can move a spike by a step.
    assert expected.any() and (actual.cpu() != expected).sum() <= 0.02 * expected.sum()
    (wanted,) = torch.autograd.grad(expected.sum(), list(layer.parameters()))
    (got,) = torch.autograd.grad(actual.sum(), list(moved.parameters()))
    torch.testing.assert_close(got.cpu(), wanted, rtol=0.02, atol=0)
