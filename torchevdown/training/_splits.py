"""Which samples train, validate and test. The choice never depends on the run's seed."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
from hydra.utils import get_class
from omegaconf import DictConfig

from torchevdown.arguments import number, whole_number
from torchevdown.grid import Size, as_sensor_size
from torchevdown.training._classifier import first_steps
from torchevdown.training.datasets import has_test_split, open_dataset


@dataclass(frozen=True)
class Sample:
    dataset: Any
    index: int
    target: Any
    person: Any


class Splits:
    """The samples of the `data` config. The training files are opened only when they are needed."""

    def __init__(self, config: DictConfig) -> None:
        self.config = config
        self.steps = whole_number("data.steps", config.steps, 2, 100_000)
        self._class = get_class(config.dataset)
        self.name = self._class.__name__
        self.is_simulated = getattr(self._class, "is_simulated", False)
        size = config.sensor_size or getattr(self._class, "sensor_size", None)
        if size is None:
            raise ValueError(f"{self.name} has no fixed size; set data.sensor_size=[width,height]")
        self.sensor_size: Size = as_sensor_size(size)
        self._has_own_test = has_test_split(self._class) and config.folds is None
        self.found: dict[bool, int] = {}

    @cached_property
    def test(self) -> list[Sample]:
        return self._open(train=False) if self._has_own_test else self._test_and_rest[0]

    @property
    def validation(self) -> list[Sample]:
        return self._validation_and_training[0]

    @property
    def training(self) -> list[Sample]:
        return self._validation_and_training[1]

    @cached_property
    def classes(self) -> list[str]:
        if names := getattr(self._class, "classes", None):
            return [str(name) for name in names]
        targets = {sample.target for sample in (*self.training, *self.validation, *self.test)}
        if all(isinstance(target, Integral) for target in targets):
            targets = set(range(max(targets) + 1))
        return [str(target) for target in sorted(targets)]

    @property
    def is_subset(self) -> bool:
        whole = dict(zip((True, False), self.config.full_size or (0, 0), strict=True))
        return any(count < whole[train] for train, count in self.found.items())

    def label(self, sample: Sample) -> int:
        target = sample.target
        return int(target) if isinstance(target, Integral) else self.classes.index(str(target))

    def events(self, sample: Sample) -> np.ndarray:
        try:
            return first_steps(sample.dataset[sample.index][0], self.sensor_size, self.steps)
        except ValueError as error:
            raise ValueError(f"{_file_of(sample) or f'sample {sample.index}'}: {error}") from error

    def examples(self, count: int) -> list[np.ndarray]:
        """The events of some training samples, spread over the classes."""
        order = np.random.default_rng(0).permutation(len(self.training))
        return [self.events(self.training[index]) for index in order[:count]]

    def fingerprint(self) -> str:
        """Changes when a training file does."""
        digest = hashlib.sha256()
        for sample in self.training:
            path = _file_of(sample)
            stamp = path and (path.name, path.stat().st_size, path.stat().st_mtime_ns)
            digest.update(repr((sample.index, sample.target, stamp)).encode())
        return digest.hexdigest()

    @cached_property
    def _test_and_rest(self) -> tuple[list[Sample], list[Sample]]:
        config = self.config
        samples = self._open(train=True)
        if has_test_split(self._class):
            samples += self._open(train=False)
        if config.folds is None:
            test, rest = _hold_out(samples, 0, number("data.test_share", config.test_share, 0, 1))
        else:
            folds = whole_number("data.folds", config.folds, 2, 100)
            fold = whole_number("data.fold", config.fold, 0, folds - 1)
            test, rest = _hold_out(samples, fold / folds, (fold + 1) / folds)
        if not test or not rest:
            raise ValueError(
                f"{self.name} has too few samples or people to hold some out for a test"
            )
        return test, rest

    @cached_property
    def _validation_and_training(self) -> tuple[list[Sample], list[Sample]]:
        samples = self._open(train=True) if self._has_own_test else self._test_and_rest[1]
        share = number("data.validation_share", self.config.validation_share, 0, 0.5)
        validation, training = _hold_out(samples, 0, share)
        return (validation, training) if training else ([], validation)

    def _open(self, train: bool) -> list[Sample]:
        config = self.config
        split = {"train": train} if has_test_split(self._class) else {}
        dataset = open_dataset(self._class, config.root, config.download, **split, **config.options)
        targets = getattr(dataset, "targets", ())
        if len(targets) != len(dataset):
            targets = [dataset[index][1] for index in range(len(dataset))]
        people = getattr(dataset, "users", None) or [None] * len(dataset)
        self.found[train] = len(dataset)
        rows = enumerate(zip(targets, people, strict=True))
        return [Sample(dataset, index, *row) for index, row in rows]


def _hold_out(
    samples: Sequence[Sample], start: float, stop: float
) -> tuple[list[Sample], list[Sample]]:
    """The share of the samples from `start` to `stop`, and the rest.

    A person's samples stay together. Where no people are known, each class gives that share.
    """
    rng = np.random.default_rng(0)
    has_people = samples[0].person is not None
    keys = [sample.person if has_people else sample.target for sample in samples]
    _, groups, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    if has_people:
        positions = (rng.permutation(len(sizes)) / len(sizes))[groups]
    else:
        positions = np.empty(len(samples))
        for group, size in enumerate(sizes):
            positions[groups == group] = (rng.permutation(size) + rng.random()) / size
    is_held = (start <= positions) & (positions < stop)
    return list(compress(samples, is_held)), list(compress(samples, ~is_held))


def _file_of(sample: Sample) -> Path | None:
    sources = getattr(sample.dataset, "data", ())
    source = sources[sample.index] if len(sources) > sample.index else None
    return Path(source) if isinstance(source, str | Path) and Path(source).is_file() else None
