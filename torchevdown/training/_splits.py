"""Which samples train, validate and test. The choice never depends on the run's seed."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import compress, islice
from typing import Any

import numpy as np

from torchevdown._arguments import number, whole_number
from torchevdown.training._store import Sample, SampleStore

_FEWEST_TO_CALIBRATE_ON, _MOST_TO_CALIBRATE_ON, _ENOUGH_EVENTS = 200, 1000, 5_000_000


class Splits:
    """The samples of a `data` config, from `store` if one is already open."""

    def __init__(self, config: Mapping[str, Any], store: SampleStore | None = None) -> None:
        self.config, self.store = config, store or SampleStore(config)

    @property
    def test(self) -> list[Sample]:
        return self.store.part("test") if self._has_own_test else self._test_and_rest[0]

    @property
    def validation(self) -> list[Sample]:
        return self._validation_and_training[0]

    @property
    def training(self) -> list[Sample]:
        return self._validation_and_training[1]

    def examples(self, count: int) -> list[np.ndarray]:
        """The events of some training samples, spread over the classes."""
        return list(islice(self._shuffled(), count))

    def calibration_samples(self) -> list[np.ndarray]:
        """Real scenes differ so much that a few hundred samples miss a budget by a tenth."""
        samples, events = [], 0
        for sample in islice(self._shuffled(), _MOST_TO_CALIBRATE_ON):
            samples.append(sample)
            events += len(sample)
            if events >= _ENOUGH_EVENTS and len(samples) >= _FEWEST_TO_CALIBRATE_ON:
                break
        return samples

    def _shuffled(self) -> Iterator[np.ndarray]:
        order = np.random.default_rng(0).permutation(len(self.training))
        return (self.store.events(self.training[index]) for index in order)

    @property
    def _has_own_test(self) -> bool:
        return self.config["folds"] is None and bool(self.store.part("test"))

    @cached_property
    def _test_and_rest(self) -> tuple[list[Sample], list[Sample]]:
        config, store = self.config, self.store
        samples = [*store.part("train"), *store.part("validation"), *store.part("test")]
        if config["folds"] is None:
            test, rest = _hold_out(
                samples, 0, number("data.test_share", config["test_share"], 0, 1)
            )
        else:
            folds = whole_number("data.folds", config["folds"], 2, 100)
            fold = whole_number("data.fold", config["fold"], 0, folds - 1)
            test, rest = _hold_out(samples, fold / folds, (fold + 1) / folds)
        if not test or not rest:
            raise ValueError(
                f"{store.name} has too few samples or people to hold some out for a test"
            )
        return test, rest

    @cached_property
    def _validation_and_training(self) -> tuple[list[Sample], list[Sample]]:
        samples = self.store.part("train") if self._has_own_test else self._test_and_rest[1]
        if not samples:
            raise ValueError(f"{self.store.name} has no training samples")
        if self._has_own_test and (own := self.store.part("validation")):
            return own, samples
        share = number("data.validation_share", self.config["validation_share"], 0, 0.5)
        validation, training = _hold_out(samples, 0, share)
        return (validation, training) if training else ([], validation)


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
