"""The `state_dict`s that version 0.1.0 stored. Other formats are tested beside their readers."""

import json

import numpy as np
import pytest
import torch

from tests.recordings import DATA, needs_data
from torchevdown import EventCount, LIFPool, LogLuminance, RateLimit

RELEASED = DATA / "released"


def loaded(down, name):
    down.load_state_dict(torch.load(RELEASED / name, weights_only=True))
    return down


def expected(name):
    return json.loads((RELEASED / "expected.json").read_text())["state_dicts"][name]["events_out"]


@needs_data
@pytest.mark.parametrize(
    ("name", "method"),
    [
        ("count_state.pt", EventCount),
        ("lif_state.pt", LIFPool),
        ("limited_state.pt", lambda *geometry: RateLimit(LogLuminance(*geometry), 5000)),
    ],
)
def test_a_state_gives_the_events_that_it_gave(name, method):
    clip = np.load(RELEASED / "clip.npy")
    assert len(loaded(method((64, 64), 4), name)(clip)) == expected(name)


def test_a_state_with_only_a_weight_loads():
    pool = LIFPool((8, 8), 2, synapse="current")
    pool.load_state_dict({"weight": torch.tensor(0.5, dtype=torch.float64)})
    assert pool.weight == 0.5
