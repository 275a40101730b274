"""Augmentation, and what the loaders keep in memory."""

import numpy as np
import pytest
import torch

from tests.synthetic import random_events
from tests.training.runs import QUICK, config_of
from torchevdown import Funnel
from torchevdown.training import CNN, Classifier
from torchevdown.training._augmentation import Augmentation
from torchevdown.training._cnn import FrameNetwork
from torchevdown.training._data_module import EventData
from torchevdown.training._settings import plain
from torchevdown.training._splits import Splits


def data_of(*overrides):
    splits = Splits(plain(config_of(*QUICK, *overrides))["data"])
    network = FrameNetwork(CNN, (16, 16), 8, 150, 2, {})
    return EventData(splits, Classifier(Funnel((64, 64), 4), network, [], {}), 0)


def frames_in(loader, epoch):
    loader.sampler.set_epoch(epoch)
    batches = list(loader)
    order = torch.cat([batch.numbers for batch in batches]).argsort()
    return torch.cat([batch.inputs for batch in batches])[order]


@pytest.mark.parametrize("seed", range(4))
def test_a_sample_moves_as_one_rigid_picture(seed):
    events = random_events(2000, (40, 30), 50_000, seed)
    moved = Augmentation(0.2, 30, 0.2, 1)(events, (40, 30), [seed])
    across, down, turn, zoom = np.random.default_rng([seed]).uniform(-1, 1, 4)
    centred = events["x"] + 1j * events["y"] - (19.5 + 14.5j)
    places = centred * (1 + 0.2 * zoom) * np.exp(1j * np.radians(30 * turn))
    places += 20 + 15j + 8 * across + 6j * down
    wanted = events.copy()
    wanted["x"], wanted["y"] = np.floor(places.real), np.floor(places.imag)
    inside = (wanted["x"] >= 0) & (wanted["x"] < 40) & (wanted["y"] >= 0) & (wanted["y"] < 30)
    assert moved.tolist() == wanted[inside].tolist() and 0 < len(moved) < len(events)


def test_training_samples_move_anew_with_or_without_workers_and_others_never():
    data = data_of("data.augment.every=2")
    loader = data.train_dataloader()
    first, second, third = (frames_in(loader, epoch) for epoch in range(3))
    assert torch.equal(first, second) and (first != third).flatten(1).any(1).all()
    in_worker = data_of("data.augment.every=2", "data.num_workers=1").train_dataloader()
    assert torch.equal(frames_in(in_worker, 0), first) and torch.equal(
        frames_in(in_worker, 2), third
    )
    still = data_of("data.augment=null")
    assert torch.equal(frames_in(data.val_dataloader(), 2), frames_in(still.val_dataloader(), 0))
    assert torch.equal(frames_in(data.test_dataloader(), 2), frames_in(still.test_dataloader(), 0))


@pytest.mark.parametrize("workers", [1, 2])
def test_the_memory_limit_is_for_all_workers_together(workers):
    limit = 200_000
    data = data_of(f"data.memory_gb={limit / 2**30}", f"data.num_workers={workers}")
    kept = 0
    for samples in (data.train_dataloader().dataset, data.val_dataloader().dataset):
        for number in range(len(samples)):  # What one worker's copy comes to hold.
            samples[number, 0]
        kept += workers * sum(item.nbytes for item in samples._kept.values())
    kept += sum(clip.nbytes for clip in samples._store._clips.values())
    assert limit / 2 < kept <= limit
