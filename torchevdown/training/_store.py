"""A data set's samples, as a classifier sees them. The runs of a study share one store."""

import hashlib
import inspect
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import tonic
from torch.utils.data import get_worker_info

from torchevdown._arguments import number, whole_number
from torchevdown._grid import Size, as_sensor_size
from torchevdown._kernels.slayer.binning import STEP_US
from torchevdown.training._classifier import first_steps
from torchevdown.training._settings import import_named
from torchevdown.training.datasets import ClassFolder, open_dataset

# Of `data.memory_gb`. The rest is for downscaled samples.
RAW_SHARE = 0.5
_HASHED_BYTES = 2**20
_MOST_STEPS = 100_000


@dataclass(frozen=True, eq=False)
class Sample:
    dataset: Any
    index: int
    target: Any
    person: Any

    @property
    def path(self) -> Path | None:
        sources = getattr(self.dataset, "data", ())
        source = sources[self.index] if len(sources) > self.index else None
        return Path(source) if isinstance(source, str | Path) and Path(source).is_file() else None


class SampleStore:
    """Opens a split only when it is needed, so testing needs no training files.

    `processes` is how many share this machine's `data.memory_gb`.
    """

    def __init__(self, config: Mapping[str, Any], processes: int = 1) -> None:
        self._config = config
        self._class = import_named("data.dataset", config["dataset"])
        if self._class is tonic.datasets.CIFAR10DVS and find_spec("aedat") is None:
            raise ImportError(
                "tonic's CIFAR10DVS needs the aedat package; data=cifar10_dvs reads the same files "
                "without it"
            )
        self._takes_train = "train" in inspect.signature(self._class).parameters
        self._parts: dict[str, list[Sample]] = {}
        self._clips: dict[Sample, np.ndarray] = {}
        self._hashes: dict[Sample, bytes] = {}
        self.memory = number("data.memory_gb", config["memory_gb"], 0) * 2**30 / processes
        self._room = RAW_SHARE * self.memory

        self.name = self._stated("name") if self._class is ClassFolder else self._class.__name__
        self.notes = self._stated("notes") if self._class is ClassFolder else []
        self.is_simulated = getattr(self._class, "is_simulated", False)
        if (size := config["sensor_size"] or self._stated("sensor_size")) is None:
            raise ValueError(f"{self.name} has no fixed size; set data.sensor_size=[width,height]")
        self.sensor_size: Size = as_sensor_size(size)
        steps = self._steps_to_cover_samples() if config["steps"] is None else config["steps"]
        self.steps = whole_number("data.steps", steps, 2, _MOST_STEPS)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_clips": {}, "_hashes": {}}  # A spawned worker gets no copy.

    def part(self, split: str) -> list[Sample]:
        """The data set's own "train", "validation" or "test" split, which can be empty."""
        if split not in self._parts:
            if not self._takes_train:
                splits = getattr(self._whole, "splits", ["train"] * len(self._whole))
                samples = [s for s in _samples_of(self._whole) if splits[s.index] == split]
            elif split == "validation":
                samples = []
            else:
                samples = _samples_of(self._open(train=split == "train"))
            self._parts[split] = samples
        return self._parts[split]

    @cached_property
    def classes(self) -> list[str]:
        if names := self._stated("classes"):
            return [str(name) for name in names]
        targets = {sample.target for split in ("train", "test") for sample in self.part(split)}
        if all(isinstance(target, Integral) for target in targets):
            targets = set(range(max(targets) + 1))
        return [str(target) for target in sorted(targets)]

    @property
    def is_subset(self) -> bool:
        whole = zip(("train", "test"), self._config["full_size"] or (0, 0), strict=True)
        return any(len(self._parts[split]) < n for split, n in whole if split in self._parts)

    @property
    def title(self) -> str:
        return self.name + " (simulated)" * self.is_simulated + " (subset)" * self.is_subset

    def label(self, sample: Sample) -> int:
        target = sample.target
        return int(target) if isinstance(target, Integral) else self.classes.index(str(target))

    def events(self, sample: Sample) -> np.ndarray:
        """The sample's first `steps` ms. The array may be kept, so it must not be changed."""
        if (clip := self._clips.get(sample)) is None:
            clip = self._read(sample)
            # Each of a loader's workers would keep a copy of its own.
            if clip.nbytes <= self._room and get_worker_info() is None:
                self._clips[sample] = clip
                self._room -= clip.nbytes
        return clip

    def fingerprint(self, samples: Sequence[Sample]) -> str:
        """Changes with the samples' contents or labels, and not when their folder moves."""
        digest = hashlib.sha256()
        for sample in samples:
            if sample not in self._hashes:
                self._hashes[sample] = self._hash(sample)
            digest.update(self._hashes[sample])
        return digest.hexdigest()[:16]

    def _steps_to_cover_samples(self) -> int | None:
        if (duration := self._stated("duration")) is None:
            return None
        if duration > _MOST_STEPS * STEP_US:
            raise ValueError(
                f"the recordings of {self.name} last {duration / 1e6:g} s; set data.steps to the "
                f"milliseconds of each to classify, at most {_MOST_STEPS}"
            )
        return max(2, math.ceil(duration / STEP_US))

    def _hash(self, sample: Sample) -> bytes:
        digest = hashlib.sha256(repr((sample.index, sample.target)).encode())
        if (path := sample.path) is not None:
            with path.open("rb") as file:
                digest.update(file.read(_HASHED_BYTES))
                status = os.fstat(file.fileno())
            if status.st_size > _HASHED_BYTES:  # Reading all of a large data set takes minutes.
                digest.update(repr((status.st_size, status.st_mtime_ns)).encode())
        elif not self.is_simulated:
            digest.update(self.events(sample).tobytes())
        return digest.digest()

    def _read(self, sample: Sample) -> np.ndarray:
        dataset = sample.dataset
        if isinstance(dataset, ClassFolder):
            events = dataset.beginning(sample.index, self.steps * STEP_US)
        else:
            events = dataset[sample.index][0]
        try:
            return first_steps(events, self.sensor_size, self.steps)
        except ValueError as error:
            raise ValueError(f"{sample.path or f'sample {sample.index}'}: {error}") from error

    def _stated(self, name: str) -> Any:
        """An attribute of the data set. Most classes have it before any file is opened."""
        return getattr(self._whole if self._class is ClassFolder else self._class, name, None)

    @cached_property
    def _whole(self) -> Any:
        return self._open()

    def _open(self, **split: bool) -> Any:
        config, options = self._config, dict(self._config["options"])
        if self._class is ClassFolder and config["sensor_size"]:
            options["reader"] = {"sensor_size": config["sensor_size"], **options.get("reader", {})}
        return open_dataset(
            self._class, str(config["root"]), config["download"], **split, **options
        )


def _samples_of(dataset: Any) -> list[Sample]:
    targets = getattr(dataset, "targets", ())
    if len(targets) != len(dataset):
        targets = [dataset[index][1] for index in range(len(dataset))]
    people = getattr(dataset, "users", None) or [None] * len(dataset)
    rows = enumerate(zip(targets, people, strict=True))
    return [Sample(dataset, index, *row) for index, row in rows]
