"""Methods that keep some of the events, and compute none."""

from functools import lru_cache

import numpy as np

from torchevdown._events import Columns, EventFormat
from torchevdown._grid import Grid, make_grid
from torchevdown._kernels import sampling
from torchevdown._streams import FunnelStage, Stage, run_on
from torchevdown.methods._base import Method
from torchevdown.methods._funnel import MERGE_DOC
from torchevdown.methods._settings import Tunable, Tuned, real, setting, whole

# Of a step, a k or a threshold.
LARGEST_SETTING = 10**12
_SEED_CHECK, _SEED_DOC = whole(0, 2**63 - 1), "Another seed gives an independent choice."


class Sampler(Method):
    """A method whose `factor` is 1 unless given. It first moves events to their cells."""

    _default_factor = 1


class CoarseTime(Sampler):
    """Rounds each time down to a multiple of `step`. `factor` is 1 unless given.

    Example:
        >>> fewer = CoarseTime((128, 128), step=10_000)(events)
    """

    step: Tuned = setting(
        default=1000,
        check=whole(1, LARGEST_SETTING, "microseconds"),
        tunable=Tunable(fewest_at=LARGEST_SETTING, most_at=1, is_whole=True),
        doc="In microseconds.",
    )
    merge: bool = setting(default=True, doc=MERGE_DOC)

    def open(self, grid: Grid) -> Stage:
        return _CoarseTimeStage(grid, self.tuned, self.merge)

    def _tunable(self) -> tuple[Method, str, Tunable] | None:
        return super()._tunable() if self.merge else None


class _CoarseTimeStage(FunnelStage):
    def __init__(self, grid: Grid, step: int, merge: bool) -> None:
        super().__init__(grid, merge=False)
        self._step = step
        cells = make_grid((grid.width, grid.height), (1, 1), None)
        self._merger = FunnelStage(cells, merge=True) if merge else None

    def thin(self, form: EventFormat, moved: Columns, count: int) -> int:
        form.check_times_fit(np.array([moved.t.item(0) // self._step * self._step]))
        run_on(sampling.floor_times, moved, self._step)
        form.check_times_fit(moved.t)
        return count if self._merger is None else self._merger.move(moved, moved)[0]

    def output_watermark(self) -> int:
        return self.watermark // self._step * self._step


class EveryKth(Sampler):
    """Keeps the first event and every `k`-th after it, counted over the whole sensor.

    `factor` is 1 unless given.

    Example:
        >>> fewer = EveryKth((128, 128), k=4)(events)
    """

    k: Tuned = setting(
        default=10,
        tunable=Tunable(fewest_at=LARGEST_SETTING, most_at=1),
        doc="At least 1. It need not be whole: the events kept are those numbered `ceil(n * k)`.",
    )

    def open(self, grid: Grid) -> Stage:
        return _EveryKthStage(grid, self.tuned)


class _EveryKthStage(FunnelStage):
    def __init__(self, grid: Grid, k: float) -> None:
        super().__init__(grid, merge=False)
        self._k, self._to_skip = k, 0.0

    def thin(self, form: EventFormat, moved: Columns, count: int) -> int:
        count, self._to_skip = run_on(sampling.keep_every_kth, moved, self._k, self._to_skip)
        return count


class RandomSample(Sampler):
    """Keeps each event with one probability, by a hash of the seed and the event's four fields.

    So an event has the same fate in any call, chunk or worker, and a lower probability keeps a
    subset of what a higher one does. `factor` is 1 unless given.

    Example:
        >>> small = RandomSample((128, 128), factor=4, probability=0.05)(events)
    """

    probability: Tuned = setting(
        default=0.1,
        check=real(0, 1),
        tunable=Tunable(fewest_at=1 / LARGEST_SETTING, most_at=1),
        doc="From 0 to 1.",
    )
    seed: int = setting(default=0, check=_SEED_CHECK, doc=_SEED_DOC)

    def open(self, grid: Grid) -> Stage:
        return _RandomStage(grid, self.tuned, self.seed)


class _RandomStage(FunnelStage):
    def __init__(self, grid: Grid, probability: float, seed: int) -> None:
        super().__init__(grid, merge=False)
        self._probability, self._seed = probability, seed

    def thin(self, form: EventFormat, moved: Columns, count: int) -> int:
        return run_on(sampling.keep_at_random, moved, self._probability, self._seed)


class DensitySample(Sampler):
    """Keeps an event with a probability that grows with the recent activity around it.

    After Araghi et al., "Making Every Event Count" (2025). The activity is the sum, over this event
    and the earlier ones of its polarity in a 7x7 patch, of
    `exp(-distance**2 / (2 * sigma**2) - age / decay)`. The probability is `activity / threshold`,
    and the choice is by `RandomSample`'s hash. `factor` is 1 unless given.

    Example:
        >>> denoised = DensitySample((128, 128), threshold=5)(events)
    """

    threshold: Tuned = setting(
        default=100.0,
        check=real(0, LARGEST_SETTING),
        tunable=Tunable(fewest_at=LARGEST_SETTING, most_at=1),
        doc="The activity from which every event is kept. A lone event has 1.",
    )
    sigma: float = setting(default=1.4, check=real(0.5, 1000), doc="In output pixels.")
    decay: int = setting(
        default=30_000, check=whole(100, LARGEST_SETTING, "microseconds"), doc="In microseconds."
    )
    seed: int = setting(default=0, check=_SEED_CHECK, doc=_SEED_DOC)

    def open(self, grid: Grid) -> Stage:
        return _DensityStage(grid, self.tuned, self.seed, self.sigma, self.decay)


class _DensityStage(FunnelStage):
    def __init__(self, grid: Grid, threshold: float, seed: int, sigma: float, decay: int) -> None:
        super().__init__(grid, merge=False)
        radius = sampling.RADIUS
        pitch = grid.width + 2 * radius
        activity = np.zeros(2 * (grid.height + 2 * radius) * pitch, np.float32)
        self._arguments = threshold, seed, decay, _gaussian(sigma), activity, pitch
        self._epoch: int | None = None

    def thin(self, form: EventFormat, moved: Columns, count: int) -> int:
        epoch = moved.t.item(0) if self._epoch is None else self._epoch
        count, self._epoch = run_on(sampling.keep_where_dense, moved, *self._arguments, epoch)
        return count


@lru_cache(maxsize=16)
def _gaussian(sigma: float) -> np.ndarray:
    distances = np.arange(-sampling.RADIUS, sampling.RADIUS + 1)
    return np.exp(-0.5 * (distances / sigma) ** 2).astype(np.float32)
