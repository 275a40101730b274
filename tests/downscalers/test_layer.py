import pytest
import torch

from tests.synthetic import events_of, random_events, share_matched
from torchevdown import LIFPool, ToFrames

SIZE = (14, 9)
EVENTS = random_events(5000, SIZE, 120_000)
FRAMES = ToFrames(SIZE, time_window=1000, steps=150)(EVENTS)
every_synapse = pytest.mark.parametrize("synapse", ["conductance", "current"])


def layer_of(batch_first=False, **settings):
    return LIFPool(SIZE, 4, dt=1000, **settings).layer(time_window=1000, batch_first=batch_first)


@every_synapse
@pytest.mark.parametrize("mutual", [True, False])
def test_frames_give_the_spikes_that_events_give(synapse, mutual):
    layer = layer_of(synapse=synapse, mutual=mutual)
    spikes, _ = layer(FRAMES)
    got = events_of([(x, y, (k + 1) * 1000, p) for k, p, y, x in spikes.nonzero().tolist()])
    wanted = layer.pool(EVENTS)
    assert len(got) == pytest.approx(len(wanted), rel=0.005)
    assert share_matched(wanted, got) >= 0.995


def test_batch_order_state_and_type_change_nothing():
    batch = torch.stack([FRAMES, FRAMES.flip(0)])
    wanted = torch.stack([layer_of()(frames)[0] for frames in batch])
    assert torch.equal(layer_of(batch_first=True)(batch.short())[0], wanted)
    assert torch.equal(layer_of(batch_first=True).half()(batch.half())[0], wanted.half())
    early, state = layer_of()(batch.transpose(0, 1)[:47])
    late, _ = layer_of()(batch.transpose(0, 1)[47:], state)
    assert torch.equal(torch.cat([early, late]).transpose(0, 1), wanted)


@every_synapse
@pytest.mark.parametrize("mutual", [True, False])
@pytest.mark.parametrize("scale", [0.4, 1, 3, 10])
def test_the_weights_gradient_has_the_sign_of_a_finite_difference(synapse, mutual, scale):
    weight = scale * LIFPool(SIZE, 4, synapse=synapse).weight.item()
    layer = layer_of(synapse=synapse, mutual=mutual, weight=weight, learnable=True)
    lighter, heavier = (
        layer_of(synapse=synapse, mutual=mutual, weight=weight * change)(FRAMES)[0].sum()
        for change in (0.9, 1.1)
    )
    layer(FRAMES)[0].sum().backward()
    (parameter,) = layer.parameters()
    assert parameter.grad * (heavier - lighter) > 0


@every_synapse
def test_gradients_reach_the_input_even_where_it_is_zero(synapse):
    frames = FRAMES.clone().requires_grad_()
    layer_of(synapse=synapse)(frames)[0][:, 1].sum().backward()
    off, on = frames.grad[:100].unbind(1)
    assert on[FRAMES[:100, 1] == 0].mean() > 0 > off.mean()


def test_training_the_layer_tunes_the_event_path():
    layer = layer_of(learnable=True)
    before = len(layer.pool(EVENTS))
    optimizer = torch.optim.Adam(layer.parameters(), lr=1e-3)
    for _ in range(3):
        optimizer.zero_grad()
        layer(FRAMES)[0].sum().backward()
        optimizer.step()
    assert len(layer.pool(EVENTS)) < 0.8 * before


def test_it_runs_on_a_device_other_than_its_own():
    spikes, state = layer_of()(FRAMES[:5].to("meta"))
    assert spikes.is_meta and state.v.is_meta and spikes.shape == (5, 2, 3, 4)


def test_a_wrong_step_shape_or_state_is_refused():
    with pytest.raises(ValueError, match="do not match dt=100"):
        LIFPool(SIZE, 4).layer(time_window=1000, batch_first=False)
    with pytest.raises(TypeError, match="batch_first"):
        LIFPool(SIZE, 4).layer(time_window=100)
    with pytest.raises(ValueError, match=r"\[time, batch, 2, 9, 14\]"):
        layer_of()(FRAMES.transpose(-1, -2))
    with pytest.raises(ValueError, match="state=None"):
        layer_of()(FRAMES[:, None], layer_of()(FRAMES[:2])[1])
