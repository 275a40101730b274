import pickle

import numpy as np
import pytest
import torch

from tests.slayer.samples import random_batch, random_events
from torchevdown.slayer import Dense, SpikeBatch, run_sparse

SIZE = (7, 5)


@pytest.fixture
def events():
    return random_events(np.random.default_rng(0), SIZE, 24, 900)


def test_frames_are_binary_without_late_events_whatever_the_order(events):
    samples = [events, events[:0], np.random.default_rng(1).permutation(events[::3])]
    expected = torch.zeros(3, 20, 2, 5, 7)
    for sample, frames in zip(samples, expected, strict=True):
        for x, y, t, p in sample[sample["t"] < 20_000].tolist():
            frames[t // 1000, int(p), y, x] = 1
    batch = SpikeBatch.from_events(samples, SIZE, 20)
    assert torch.equal(batch.to_frames(), expected)
    assert len(batch.indices) == expected.sum()
    assert torch.equal(batch.counts(), expected.sum(1).permute(0, 2, 3, 1).flatten(1))


@pytest.mark.parametrize("types", [("i8", "i8", "u1", "u2"), ("u8", "i1", "f4", ">i4")])
def test_field_order_types_and_signed_polarity_change_nothing(events, types):
    other = np.empty(len(events), list(zip("tpyx", types, strict=True)))
    for name in "xyt":
        other[name] = events[name]
    other["p"] = np.where(events["p"], 1, -1)
    frames = SpikeBatch.from_events([events, other], (*SIZE, 2), 20).to_frames()
    assert torch.equal(frames[0], frames[1])


def test_a_batch_survives_pickling_and_moves_between_devices():
    batch = random_batch(SIZE, 10)
    assert torch.equal(pickle.loads(pickle.dumps(batch)).to_frames(), batch.to_frames())
    assert batch.to("meta").offsets.is_meta and batch.to("meta").indices.is_meta


@pytest.mark.parametrize(
    ("field", "value", "cause"),
    [
        ("x", 7, "outside the 7x5 sensor"),
        ("y", -1, "outside the 7x5 sensor"),
        ("p", 2, "must be bool"),
        ("t", -5, "negative time"),
        ("t", 0.5, "microseconds"),
        ("t", 1.7e15, "steps count from 0"),
    ],
)
def test_a_bad_event_is_refused_with_its_cause(field, value, cause):
    events = np.zeros(1, [(name, "f8") for name in "xytp"])
    events[field] = value
    with pytest.raises(ValueError, match=cause):
        SpikeBatch.from_events([events], SIZE, 10)


def test_a_bare_sample_or_none_at_all_is_refused(events):
    with pytest.raises(TypeError, match=r"\[events\]"):
        SpikeBatch.from_events(events, SIZE, 10)
    with pytest.raises(ValueError, match="at least one sample"):
        SpikeBatch.from_events([], SIZE, 10)


@pytest.mark.parametrize(("field", "cause"), [("indices", "outside"), ("offsets", "must rise")])
def test_an_edited_batch_never_reaches_a_compiled_loop(field, cause):
    batch = random_batch(SIZE, 10)
    getattr(batch, field)[1] = 10**6
    with pytest.raises(ValueError, match=cause):
        run_sparse([Dense(batch.shape, 4)], batch)
