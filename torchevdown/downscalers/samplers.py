"""Methods that keep some of the events, and compute none."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from torchevdown.arguments import number, one_of, whole_number
from torchevdown.downscalers.base import Downscaler, Factor
from torchevdown.downscalers.calibration import Knob
from torchevdown.downscalers.funnel import FunnelStream, run_on
from torchevdown.events import Columns, Form
from torchevdown.grid import Grid, make_grid
from torchevdown.kernels import sampling
from torchevdown.streams import Stream

# Of a step, a k or a threshold.
LARGEST_SETTING = 10**12
LARGEST_SEED = 2**63 - 1


class Sampler(Downscaler):
    """A method that needs no factor. Given one, it first moves each event to its cell."""

    def __init__(
        self,
        sensor_size: Sequence[int] | None,
        factor: Factor | None = None,
        target_size: Sequence[int] | None = None,
        fovea: Sequence[int] | None = None,
    ) -> None:
        keeps_size = factor is None and target_size is None
        super().__init__(sensor_size, 1 if keeps_size else factor, target_size, fovea)


class CoarseTime(Sampler):
    """Rounds each time down to a multiple of `step`.

    Args:
        step: In microseconds.
        merge: Events that then agree in all four fields become one.

    See `Downscaler` for the other arguments and the shapes. `factor` is 1 unless given.
    """

    step: torch.Tensor

    def __init__(
        self,
        sensor_size: Sequence[int] | None,
        factor: Factor | None = None,
        *,
        target_size: Sequence[int] | None = None,
        fovea: Sequence[int] | None = None,
        step: int = 1000,
        merge: bool = True,
    ) -> None:
        super().__init__(sensor_size, factor, target_size, fovea)
        self.merge = one_of("merge", merge, (True, False))
        self._add_tunable("step", _checked_step(step))

    def _knob(self) -> Knob | None:
        return Knob(self, "step", LARGEST_SETTING, 1, is_whole=True) if self.merge else None

    def _open(self, grid: Grid) -> Stream:
        return _CoarseTimeStream(grid, _checked_step(self.step.item()), self.merge)

    def _settings(self) -> dict[str, Any]:
        return {"step": int(self.step), "merge": self.merge}


def _checked_step(step: Any) -> int:
    return whole_number("step (in microseconds)", step, 1, LARGEST_SETTING)


class _CoarseTimeStream(FunnelStream):
    def __init__(self, grid: Grid, step: int, merge: bool) -> None:
        super().__init__(grid, merge=False)
        self._step = step
        cells = make_grid((grid.width, grid.height), (1, 1), None)
        self._merger = FunnelStream(cells, merge=True) if merge else None

    def _thin(self, form: Form, moved: Columns, count: int) -> int:
        form.check_times_fit(np.array([int(moved.t[0]) // self._step * self._step]))
        run_on(sampling.floor_times, moved, self._step)
        form.check_times_fit(moved.t)
        return count if self._merger is None else self._merger._move(moved, moved)[0]

    def _output_horizon(self) -> int:
        return self._horizon // self._step * self._step


class EveryKth(Sampler):
    """Keeps the first event and every `k`-th after it, counted over the whole sensor.

    Args:
        k: At least 1. It need not be whole: the events kept are those numbered `ceil(n * k)`.

    See `Downscaler` for the other arguments and the shapes. `factor` is 1 unless given.
    """

    k: torch.Tensor

    def __init__(
        self,
        sensor_size: Sequence[int] | None,
        factor: Factor | None = None,
        *,
        target_size: Sequence[int] | None = None,
        fovea: Sequence[int] | None = None,
        k: float = 10,
    ) -> None:
        super().__init__(sensor_size, factor, target_size, fovea)
        self._add_tunable("k", _checked_k(k))

    def _knob(self) -> Knob:
        return Knob(self, "k", LARGEST_SETTING, 1)

    def _open(self, grid: Grid) -> Stream:
        return _EveryKthStream(grid, _checked_k(self.k.item()))

    def _settings(self) -> dict[str, Any]:
        return {"k": self.k.item()}


def _checked_k(k: Any) -> float:
    return number("k", k, 1, LARGEST_SETTING)


class _EveryKthStream(FunnelStream):
    def __init__(self, grid: Grid, k: float) -> None:
        super().__init__(grid, merge=False)
        self._k, self._to_skip = k, 0.0

    def _thin(self, form: Form, moved: Columns, count: int) -> int:
        count, self._to_skip = run_on(sampling.keep_every_kth, moved, self._k, self._to_skip)
        return count


class RandomSample(Sampler):
    """Keeps each event with one probability, by a hash of the seed and the event's four fields.

    So an event has the same fate in any call, chunk or worker, and a lower probability keeps a
    subset of what a higher one does.

    Args:
        probability: From 0 to 1.
        seed: Another seed gives an independent choice.

    See `Downscaler` for the other arguments and the shapes. `factor` is 1 unless given.
    """

    probability: torch.Tensor

    def __init__(
        self,
        sensor_size: Sequence[int] | None,
        factor: Factor | None = None,
        *,
        target_size: Sequence[int] | None = None,
        fovea: Sequence[int] | None = None,
        probability: float = 0.1,
        seed: int = 0,
    ) -> None:
        super().__init__(sensor_size, factor, target_size, fovea)
        self.seed = _checked_seed(seed)
        self._add_tunable("probability", _checked_probability(probability))

    def _knob(self) -> Knob:
        return Knob(self, "probability", 1 / LARGEST_SETTING, 1)

    def _open(self, grid: Grid) -> Stream:
        probability = _checked_probability(self.probability.item())
        return _RandomStream(grid, probability, _checked_seed(self.seed))

    def _settings(self) -> dict[str, Any]:
        return {"probability": self.probability.item(), "seed": self.seed}


def _checked_probability(probability: Any) -> float:
    return number("probability", probability, 0, 1)


def _checked_seed(seed: Any) -> int:
    return whole_number("seed", seed, 0, LARGEST_SEED)


class _RandomStream(FunnelStream):
    def __init__(self, grid: Grid, probability: float, seed: int) -> None:
        super().__init__(grid, merge=False)
        self._probability, self._seed = probability, seed

    def _thin(self, form: Form, moved: Columns, count: int) -> int:
        return run_on(sampling.keep_at_random, moved, self._probability, self._seed)


class DensitySample(Sampler):
    """Keeps an event with a probability that grows with the recent activity around it.

    After Araghi et al., "Making Every Event Count" (2025). The activity is the sum, over this event
    and the earlier ones of its polarity in a 7x7 patch, of
    `exp(-distance**2 / (2 * sigma**2) - age / decay)`. The probability is `activity / threshold`,
    and the choice is by `RandomSample`'s hash.

    Args:
        threshold: The activity from which every event is kept. A lone event has 1.
        sigma: In output pixels.
        decay: In microseconds.
        seed: Another seed gives an independent choice.

    See `Downscaler` for the other arguments and the shapes. `factor` is 1 unless given.
    """

    threshold: torch.Tensor

    def __init__(
        self,
        sensor_size: Sequence[int] | None,
        factor: Factor | None = None,
        *,
        target_size: Sequence[int] | None = None,
        fovea: Sequence[int] | None = None,
        threshold: float = 100.0,
        sigma: float = 1.4,
        decay: int = 30_000,
        seed: int = 0,
    ) -> None:
        super().__init__(sensor_size, factor, target_size, fovea)
        self.sigma = number("sigma", sigma, 0.5, 1000)
        self.decay = whole_number("decay (in microseconds)", decay, 100, LARGEST_SETTING)
        self.seed = _checked_seed(seed)
        self._add_tunable("threshold", _checked_threshold(threshold))

    def _knob(self) -> Knob:
        return Knob(self, "threshold", LARGEST_SETTING, 1)

    def _open(self, grid: Grid) -> Stream:
        threshold, seed = _checked_threshold(self.threshold.item()), _checked_seed(self.seed)
        return _DensityStream(grid, threshold, seed, self.sigma, int(self.decay))

    def _settings(self) -> dict[str, Any]:
        shape = {"sigma": self.sigma, "decay": self.decay}
        return {"threshold": self.threshold.item(), **shape, "seed": self.seed}


def _checked_threshold(threshold: Any) -> float:
    return number("threshold", threshold, 0, LARGEST_SETTING)


class _DensityStream(FunnelStream):
    def __init__(self, grid: Grid, threshold: float, seed: int, sigma: float, decay: int) -> None:
        super().__init__(grid, merge=False)
        radius = sampling.RADIUS
        weights = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2).astype(np.float32)
        pitch = grid.width + 2 * radius
        activity = np.zeros(2 * (grid.height + 2 * radius) * pitch, np.float32)
        self._arguments = threshold, seed, decay, weights, activity, pitch
        self._epoch: int | None = None

    def _thin(self, form: Form, moved: Columns, count: int) -> int:
        epoch = int(moved.t[0]) if self._epoch is None else self._epoch
        count, self._epoch = run_on(sampling.keep_where_dense, moved, *self._arguments, epoch)
        return count
