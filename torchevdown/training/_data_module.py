"""Batches of downscaled samples. They stay sparse, and in memory between epochs."""

import copy
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import lightning
import torch
from torch.utils.data import DataLoader, Dataset, DistributedSampler

from torchevdown._arguments import whole_number
from torchevdown._downscalers import Downscaler
from torchevdown._kernels.threads import START_METHOD
from torchevdown.training._augmentation import Augmentation
from torchevdown.training._classifier import Classifier
from torchevdown.training._encoding import CellCountEncoder, Encoded, Encoder, Inputs, encoder_for
from torchevdown.training._splits import Splits
from torchevdown.training._store import RAW_SHARE, Sample, SampleStore

_VALIDATION_SHARE = 0.2


class Batch(NamedTuple):
    """`inputs` are the network's or, to train a downscaler, each cell's event counts."""

    inputs: Inputs
    labels: torch.Tensor
    numbers: torch.Tensor
    events_in: torch.Tensor
    events_out: torch.Tensor


class _Item(NamedTuple):
    encoded: Encoded
    facts: tuple[int, int, int, int]  # The rest of a `Batch`'s row.
    variant: int

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.encoded)


class _Downscaled(Dataset[_Item]):
    """Indexed by a sample's number and the epoch. Each copy of it keeps up to `room` bytes."""

    def __init__(
        self,
        store: SampleStore,
        samples: Sequence[Sample],
        downscaler: Downscaler | None,
        encoder: Encoder,
        room: float,
        augmentation: Augmentation | None = None,
        seed: int = 0,
    ) -> None:
        self._store, self._samples, self._downscaler = store, samples, downscaler
        self._encoder, self._augmentation, self._seed = encoder, augmentation, seed
        self._kept: dict[int, _Item] = {}
        self._room = 0 if augmentation and augmentation.every == 1 else room

    def __len__(self) -> int:
        return len(self._samples)

    def __getitem__(self, key: tuple[int, int]) -> _Item:
        number, epoch = key
        variant = epoch // self._augmentation.every if self._augmentation else 0
        if (item := self._kept.get(number)) is not None:
            if item.variant == variant:
                return item
            self._room += self._kept.pop(number).nbytes
        item = self._make(number, variant)
        if item.nbytes < self._room:
            self._kept[number] = item
            self._room -= item.nbytes
        return item

    def collate(self, items: Sequence[_Item]) -> Batch:
        facts = torch.tensor([item.facts for item in items])
        return Batch(self._encoder.collate([item.encoded for item in items]), *facts.T)

    def _make(self, number: int, variant: int) -> _Item:
        store, sample = self._store, self._samples[number]
        events = store.events(sample)
        if self._augmentation:
            events = self._augmentation(events, store.sensor_size, (self._seed, number, variant))
        small = events if self._downscaler is None else self._downscaler(events)
        facts = store.label(sample), number, len(events), len(small)
        return _Item(self._encoder.encode(small), facts, variant)


class _EpochSampler(DistributedSampler[Any]):
    """Tells the data set the epoch, which a worker's copy of it cannot know otherwise.

    One process uses it too: the order follows from the epoch, so a resumed run repeats it.
    """

    def __iter__(self) -> Iterator[tuple[int, int]]:
        return ((number, self.epoch) for number in super().__iter__())


def is_learned(downscaler: Downscaler) -> bool:
    return any(parameter.requires_grad for parameter in downscaler.parameters())


class EventData(lightning.LightningDataModule):
    """A data set through a classifier's downscaler."""

    def __init__(self, splits: Splits, classifier: Classifier, seed: int) -> None:
        super().__init__()
        self._splits, self._seed = splits, seed
        config, downscaler = splits.config, classifier.downscaler
        self._is_learned = is_learned(downscaler)
        # A fixed one is copied, so that it stays on the CPU when the model moves to a GPU.
        self._downscaler: Any = downscaler if self._is_learned else copy.deepcopy(downscaler)
        self._encoder = encoder_for(classifier.network)
        self._augmentation = Augmentation.from_config(config["augment"])
        self._batch_size = whole_number("data.batch_size", config["batch_size"], 1, 2**16)
        # A worker would hold a stale copy of a downscaler that is being trained.
        self._workers = 0 if self._is_learned else config["num_workers"]
        self._room = (1 - RAW_SHARE) * splits.store.memory / max(self._workers, 1)

    def train_dataloader(self) -> DataLoader:
        store, downscaler = self._splits.store, self._downscaler
        encoder: Encoder = self._encoder
        if self._is_learned:
            encoder = CellCountEncoder(downscaler.grid, store.steps, downscaler.dt)
            downscaler = None
        room = (1 - _VALIDATION_SHARE) * self._room
        samples = _Downscaled(
            store, self._splits.training, downscaler, encoder, room, self._augmentation, self._seed
        )
        return self._loader(samples, is_training=True)

    def val_dataloader(self) -> DataLoader:
        room = 0 if self._is_learned else _VALIDATION_SHARE * self._room
        return self._evaluation_loader(self._splits.validation, room)

    def test_dataloader(self) -> DataLoader:
        return self._evaluation_loader(self._splits.test, 0)

    def _evaluation_loader(self, samples: Sequence[Sample], room: float) -> DataLoader:
        store = self._splits.store
        return self._loader(_Downscaled(store, samples, self._downscaler, self._encoder, room))

    def _loader(self, samples: _Downscaled, is_training: bool = False) -> DataLoader:
        trainer = self.trainer
        world, rank = (trainer.world_size, trainer.global_rank) if trainer else (1, 0)
        sampler = _EpochSampler(samples, world, rank, is_training, self._seed)
        return DataLoader(
            samples,
            self._batch_size,
            sampler=sampler,
            # Batch normalisation cannot train on a batch of one.
            drop_last=is_training and len(sampler) > 1 == len(sampler) % self._batch_size,
            collate_fn=samples.collate,
            num_workers=self._workers,
            multiprocessing_context=START_METHOD if self._workers else None,
            persistent_workers=self._workers > 0,
            pin_memory=trainer is not None and trainer.strategy.root_device.type == "cuda",
            generator=torch.Generator(),
        )
