"""Batches of downscaled samples. They stay sparse, and in memory between epochs."""

import copy
from collections.abc import Sequence
from typing import NamedTuple

import lightning
import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, DistributedSampler

from torchevdown.arguments import whole_number
from torchevdown.downscalers.base import Downscaler
from torchevdown.downscalers.lif_pool import LIFPool
from torchevdown.slayer import SpikeBatch
from torchevdown.slayer.spikes import Shape
from torchevdown.training._splits import Sample, Splits


class Batch(NamedTuple):
    """`inputs` are the network's spikes or, to train a downscaler, each cell's event counts."""

    inputs: SpikeBatch | torch.Tensor
    labels: torch.Tensor
    numbers: torch.Tensor
    events_in: torch.Tensor
    events_out: torch.Tensor


class _Item(NamedTuple):
    arrays: tuple[np.ndarray, ...]
    facts: tuple[int, int, int, int]


class _Downscaled(Dataset[_Item]):
    def __init__(
        self, splits: Splits, samples: Sequence[Sample], downscaler: Downscaler, room: float
    ) -> None:
        self._splits, self._samples, self._downscaler = splits, samples, downscaler
        self._shape: Shape = downscaler.grid.height, downscaler.grid.width, 2
        self._kept: dict[int, _Item] = {}
        self._room = room

    def __len__(self) -> int:
        return len(self._samples)

    def __getitem__(self, number: int) -> _Item:
        if (item := self._kept.get(number)) is None:
            sample = self._samples[number]
            events = self._splits.events(sample)
            arrays, events_out = self._encode(events)
            item = _Item(arrays, (self._splits.label(sample), number, len(events), events_out))
            if self._room > 0:
                self._kept[number] = item
                self._room -= sum(array.nbytes for array in arrays)
        return item

    def collate(self, items: Sequence[_Item]) -> Batch:
        facts = torch.tensor([item.facts for item in items])
        return Batch(self._join([item.arrays for item in items]), *facts.T)

    def _encode(self, events: np.ndarray) -> tuple[tuple[np.ndarray, ...], int]:
        small = self._downscaler(events)
        spikes = SpikeBatch.from_events([small], self._shape[1::-1], self._splits.steps)
        return (spikes.offsets[0].numpy(), spikes.indices.numpy()), len(small)

    def _join(self, trains: list) -> SpikeBatch | torch.Tensor:
        return SpikeBatch.from_trains(trains, self._shape)


class _Pooled(_Downscaled):
    """Event counts `[steps, batch, 2, height, width]`, for the downscaler's own layer."""

    def _encode(self, events: np.ndarray) -> tuple[tuple[np.ndarray, ...], int]:
        grid = self._downscaler.grid
        cells = grid.row_of[events["y"]], grid.column_of[events["x"]]
        bins = np.ravel_multi_index((events["t"] // self._dt, events["p"], *cells), self._frames)
        return (bins.astype(np.int32),), 0

    def _join(self, trains: list) -> torch.Tensor:
        counts = [np.bincount(bins, minlength=np.prod(self._frames)) for (bins,) in trains]
        return torch.from_numpy(np.stack([c.reshape(self._frames) for c in counts], 1, dtype="f4"))

    @property
    def _dt(self) -> int:
        assert isinstance(self._downscaler, LIFPool)
        return self._downscaler.dt

    @property
    def _frames(self) -> tuple[int, ...]:
        return self._splits.steps * 1000 // self._dt, 2, *self._shape[:2]


def is_learned(downscaler: Downscaler) -> bool:
    return any(parameter.requires_grad for parameter in downscaler.parameters())


class EventData(lightning.LightningDataModule):
    """A tonic data set through a downscaler."""

    def __init__(self, splits: Splits, downscaler: Downscaler, seed: int) -> None:
        super().__init__()
        self._splits, self._seed = splits, seed
        self._is_learned = is_learned(downscaler)
        # A fixed one is copied, so that it stays on the CPU when the model moves to a GPU.
        self._downscaler = downscaler if self._is_learned else copy.deepcopy(downscaler)
        self._room = splits.config.memory_gb * 2**30

    def train_dataloader(self) -> DataLoader:
        kind = _Pooled if self._is_learned else _Downscaled
        samples = kind(self._splits, self._splits.training, self._downscaler, 0.8 * self._room)
        return self._loader(samples, shuffle=True)

    def val_dataloader(self) -> DataLoader:
        room = 0 if self._is_learned else 0.2 * self._room
        return self._loader(
            _Downscaled(self._splits, self._splits.validation, self._downscaler, room)
        )

    def test_dataloader(self) -> DataLoader:
        return self._loader(_Downscaled(self._splits, self._splits.test, self._downscaler, 0))

    def _loader(self, samples: _Downscaled, shuffle: bool = False) -> DataLoader:
        config, trainer = self._splits.config, self.trainer
        world, rank = (trainer.world_size, trainer.global_rank) if trainer else (1, 0)
        # A worker would hold a stale copy of a downscaler that is being trained.
        workers = 0 if self._is_learned else config.num_workers
        return DataLoader(
            samples,
            whole_number("data.batch_size", config.batch_size, 1, 2**16),
            # Even alone: its order follows from the epoch, so a resumed run repeats it.
            sampler=DistributedSampler(samples, world, rank, shuffle, self._seed),
            collate_fn=samples.collate,
            num_workers=workers,
            persistent_workers=workers > 0,
            pin_memory=trainer is not None and trainer.strategy.root_device.type == "cuda",
            generator=torch.Generator(),
        )
