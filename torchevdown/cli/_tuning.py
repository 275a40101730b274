"""`--keep` and `--rate`: tuning to whole files, in bounded memory and few passes.

One pass counts each file's events and keeps pieces from all over it. The search runs on those, and
passes over the whole then check its value, and correct it if need be.
"""

import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from torchevdown.cli._messages import note
from torchevdown.cli._recipe import Recipe, digest
from torchevdown.errors import BudgetMissed, BudgetOutOfRange
from torchevdown.io import Conversion, EventFileError, Reader
from torchevdown.io._blocks import join
from torchevdown.io._conversion import downscaled
from torchevdown.io._errors import counted
from torchevdown.io._excerpts import first_events
from torchevdown.io._resources import available_cores
from torchevdown.methods import Method, calibrate_by_counting

SAMPLE_EVENTS = 4_000_000
_PIECES = 16
# A folder is tuned on as many files as hold these bytes, within these bounds.
_FOLDER_BYTES, _FEWEST_FILES, _MOST_FILES = 4 << 30, 16, 512
# After each pass over the whole, the miss that is not worth another.
_CLOSE_ENOUGH = 0.02, 0.03, 0.05, 0.08
_MOST_THREADS = 8

Opener = Callable[[], Reader]


class _Survey(NamedTuple):
    """A file, which stands for `weight` like it."""

    open: Opener
    weight: float
    size: tuple[int, int, int]
    events: int
    seconds: float
    sample: np.ndarray


class _CloseEnough(Exception):
    """Ends the search early."""


def tune(recipe: Recipe, openers: Sequence[Opener], file_bytes: Sequence[int]) -> None:
    """Set `recipe.tuned` so that these files, taken together, meet its goal."""
    weights = _chosen_recordings(openers, file_bytes)
    total = sum(file_bytes[index] for index in weights) or 1
    jobs = [
        partial(_survey, recipe, openers[i], weight, SAMPLE_EVENTS * file_bytes[i] // total)
        for i, weight in weights.items()
    ]
    results = _in_threads(lambda job: job(), jobs)
    # The run itself lists a bad file.
    if not (files := [each for each in results if isinstance(each, _Survey) and each.events]):
        errors = (each for each in results if isinstance(each, ValueError))
        raise next(errors, ValueError("there are no events to tune on"))
    search = _Search(recipe, files)
    if all(len(file.sample) == file.events for file in files):
        search.on_samples()
    else:
        with suppress(BudgetOutOfRange):  # The whole decides that.
            search.on_samples()
        search.on_whole_files()
    recipe.tuned = search.value
    note(search.summary())


def recover(recipe: Recipe, openers: Sequence[Opener], wanted: str) -> dict[str, Any]:
    """The tuning of a manifest of version 1, if this goal gives the value that has its digest.

    That version tuned on the first 2 million events, shared among up to 64 files.
    """
    openers = openers[:: -(-len(openers) // 64)]
    samples, sizes = [], []
    for opener in openers:
        with suppress(EventFileError):
            sizes.append((reader := opener()).sensor_size)
            samples.append(first_events(reader, 2_000_000 // len(openers)))
    with suppress(ValueError), warnings.catch_warnings(action="ignore", category=BudgetMissed):
        down = recipe.trial([max(sides) for sides in zip(*sizes, strict=True)])
        value = _value_of(down.calibrate(samples, **recipe.goal))
        if wanted in (digest([value]), digest([float(value)])):
            return {"goal": recipe.goal, "tuned": value}
    return {}


class _Search:
    def __init__(self, recipe: Recipe, files: list[_Survey]) -> None:
        self._recipe, self._files = recipe, files
        self._events = round(sum(file.weight * file.events for file in files))
        self._seconds = sum(file.weight * file.seconds for file in files)
        ((self._unit, self._target),) = recipe.goal.items()
        # The smallest sensor has the narrowest range of values, as a rule.
        self._size = min((file.size for file in files), key=lambda size: size[0] * size[1])
        self._down = recipe.trial(self._size)
        self._counts: dict[float, int] = {}

    @property
    def value(self) -> float:
        return min(self._counts, key=self._miss)

    def on_samples(self) -> None:
        def count(file: _Survey, down: Method) -> float:
            return len(down(file.sample)) * file.events / len(file.sample)

        self._run(count, map, ())

    def on_whole_files(self) -> None:
        def count(file: _Survey, down: Method) -> float:
            conversion = Conversion()
            share = 1 / _thread_count(len(self._files))
            for _ in downscaled(file.open(), down, conversion, memory_share=share):
                pass
            return conversion.events_out

        self._run(count, _in_threads, _CLOSE_ENOUGH)

    def summary(self) -> str:
        count, name = self._counts[self.value], self._down._tunable()[1]  # type: ignore[index]
        read = sum(file.events for file in self._files)
        text = f"{self._recipe.name}: {name}={self.value:.6g} keeps {count / self._events:.2%}"
        text += f" of {read:,} events"
        if len(self._files) > 1:
            text += f" in {counted(len(self._files), 'file')}"
        if self._seconds:
            text += f", at {count / self._seconds:,.0f} events/s"
        if self._recipe.max_rate is not None:
            text += ", before --max-rate trims its peaks"
        if self._miss(self.value) > _CLOSE_ENOUGH[-1]:
            text += f"; the count steps over {self._unit}={self._target:g}, and this is the nearest"
        return text

    def _run(
        self,
        count_file: Callable[[_Survey, Method], float],
        mapping: Callable[..., Iterable[float]],
        tolerances: Sequence[float],
    ) -> None:
        self._counts = {}

        def count(trial: Method) -> int:
            value = _value_of(trial)

            def weighted(file: _Survey) -> float:
                return file.weight * count_file(file, self._recipe.trial(file.size, value))

            self._counts[value] = round(sum(mapping(weighted, self._files)))
            if tolerances and self._miss(self.value) <= tolerances[: len(self._counts)][-1]:
                raise _CloseEnough
            return self._counts[value]

        with (
            suppress(_CloseEnough),
            warnings.catch_warnings(action="ignore", category=BudgetMissed),
        ):
            calibrate_by_counting(
                self._down, count, self._events, self._seconds, **self._recipe.goal
            )

    def _miss(self, value: float) -> float:
        wanted = self._target * (self._events if self._unit == "keep" else self._seconds)
        return abs(self._counts[value] / wanted - 1)


def _chosen_recordings(openers: Sequence[Opener], file_bytes: Sequence[int]) -> dict[int, float]:
    """Files that do not open give their places to others, as long as any are left."""
    candidates = list(range(len(openers)))
    opened: set[int] = set()
    while True:
        chosen = _chosen_files([file_bytes[index] for index in candidates])
        weights = {candidates[place]: weight for place, weight in chosen.items()}
        for index in weights.keys() - opened:
            with suppress(EventFileError):
                openers[index]()
                opened.add(index)
        refused = weights.keys() - opened
        candidates = [index for index in candidates if index not in refused]
        # Each round moves the choice, so a few bad files are not worth another.
        if 4 * len(refused) <= len(weights) or not candidates:
            return weights


def _chosen_files(file_bytes: Sequence[int]) -> dict[int, float]:
    """Files from all over the tree, each with how many it stands for. Large ones count for most,
    so they are chosen at even steps through the bytes, and not through the names."""
    sizes = np.maximum(file_bytes, 1)
    count = int(np.clip(_FOLDER_BYTES // sizes.mean(), _FEWEST_FILES, _MOST_FILES))
    if len(sizes) <= count:
        return dict.fromkeys(range(len(sizes)), 1.0)
    step = sizes.sum() / count
    hits = Counter(np.cumsum(sizes).searchsorted((np.arange(count) + 0.5) * step).tolist())
    return {index: times * step / sizes[index] for index, times in hits.items()}


def _survey(recipe: Recipe, opener: Opener, weight: float, budget: int) -> _Survey | ValueError:
    """The sample is every n-th piece of the file, and n doubles whenever it outgrows its budget."""
    length = max(budget // _PIECES, 256)
    pieces: dict[int, list[np.ndarray]] = {}
    stride, seen, first, last = 1, 0, 0, 0
    try:
        reader = opener()
        for chunk in reader:
            first, last = first if seen else int(chunk["t"][0]), int(chunk["t"][-1])
            for number in range(seen // length, (seen + len(chunk) - 1) // length + 1):
                if number % stride == 0:
                    start = number * length - seen
                    pieces.setdefault(number, []).append(
                        chunk[max(start, 0) : start + length].copy()
                    )
                if len(pieces) > _PIECES:
                    stride *= 2
                    pieces = {n: parts for n, parts in pieces.items() if n % stride == 0}
            seen += len(chunk)
        recipe.trial(reader.sensor_size)
    except ValueError as error:
        return error
    sample = _spliced([join(parts) for parts in pieces.values()], has_gaps=stride > 1)
    return _Survey(opener, weight, reader.sensor_size, seen, (last - first) / 1e6, sample)


def _spliced(pieces: list[np.ndarray], has_gaps: bool) -> np.ndarray:
    """Gaps are closed, or a method with a memory would start each piece from rest."""
    if has_gaps:
        for earlier, piece in pairwise(pieces):
            piece["t"] -= piece["t"][0] - earlier["t"][-1]
    return join(pieces)


def _value_of(down: Method) -> float:
    return down._tunable()[0].tuned  # type: ignore[index]


def _thread_count(jobs: int) -> int:
    return min(jobs, available_cores(), _MOST_THREADS)


def _in_threads[T](function: Callable[[Any], T], items: Sequence[Any]) -> list[T]:
    if (threads := _thread_count(len(items))) == 1:
        return list(map(function, items))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, items))
