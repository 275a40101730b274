"""Making the files of a folder run, each under its `.partial` name."""

from __future__ import annotations

import argparse
import shutil
from bisect import bisect
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from heapq import merge
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from torchevdown.cli._flags import open_reader
from torchevdown.cli._folder.plan import COPY, RECORDING, Task, holds_no_events
from torchevdown.cli._messages import USER_ERRORS, one_line
from torchevdown.cli._recipe import Recipe
from torchevdown.io import EVENT_DTYPE, Conversion, NotEvents, Reader
from torchevdown.io._conversion import convert

if TYPE_CHECKING:
    from torchevdown.cli._folder.workers import Send
    from torchevdown.methods import Method

# Downscalers are kept for sensors of this many pixels in all. A folder can have thousands of sizes.
_PIXELS_KEPT = 1 << 24


class Outcome(NamedTuple):
    """What came of the task with this number. `extent` is a size that was taken from events."""

    number: int
    conversion: Conversion | None = None
    notes: tuple[str, ...] = ()
    extent: tuple[int, ...] | None = None
    failure: str | None = None
    holds_no_events: bool = False
    lacked_memory: bool = False


class Maker:
    """Takes batches of task numbers. It sends the bytes read as it goes, then the outcomes."""

    def __init__(
        self,
        arguments: argparse.Namespace,
        recipe: Recipe,
        tasks: Sequence[Task],
        partials: Sequence[Path],
        recordings: Sequence[Path],
    ) -> None:
        self._arguments, self._recipe = arguments, recipe
        self._tasks, self._partials = tasks, partials
        self._neighbours = _Neighbours(recordings)
        self._methods: dict[tuple[int, ...], Method] = {}
        self._pixels = 0
        self._folders: set[str] = set()
        self.threads: int | None = None
        self.memory_share = 1.0

    def warm_up(self, size: Sequence[int] | None, has_large_files: bool) -> None:
        """Load or compile the loops once, rather than in each worker."""
        with suppress(ValueError):
            down = self._recipe.build(size)
            down(np.zeros(2, EVENT_DTYPE))
            if has_large_files:
                down.stream()

    def __call__(self, batch: Sequence[int], send: Send) -> None:
        outcomes = []
        for number in batch:
            progress = _Progress(self._tasks[number].bytes, send)
            outcomes.append(self._outcome(number, progress if len(batch) == 1 else None))
        unsent = sum(self._tasks[number].bytes for number in batch) - progress.sent
        send(unsent)
        send(outcomes)

    def _outcome(self, number: int, progress: Callable[[float], None] | None) -> Outcome:
        task, partial = self._tasks[number], self._partials[number]
        try:
            if task.kind == RECORDING:
                reader = open_reader(task.source, self._arguments)
                down = self._method(reader.sensor_size)
                self._make_folder(task)
                conversion = convert(
                    reader, task.output, partial, down, progress, self.memory_share
                )
                extent = reader.sensor_size if reader.size_source == "extent" else None
                return Outcome(number, conversion, reader.notes_for_command_line, extent)
            self._make_folder(task)
            if task.kind == COPY:
                shutil.copyfile(task.source, partial)
            elif task.labels is not None:
                labels = task.labels(task.source)
                self._recipe.map_labels(labels, partial, self._recording_of(task.source))
            return Outcome(number)
        except USER_ERRORS as error:
            if task.kind == RECORDING and holds_no_events(task.source, error):
                return Outcome(number, holds_no_events=True)
            cause = one_line(error).removeprefix(f"{task.source}: ")
            return Outcome(number, failure=cause, lacked_memory=isinstance(error, MemoryError))

    def _method(self, size: tuple[int, ...]) -> Method:
        if size not in self._methods:
            if self._pixels > _PIXELS_KEPT:
                self._methods, self._pixels = {}, 0
            self._pixels += max(size[0] * size[1], 4096)
            self._methods[size] = self._recipe.build(size)
            self._methods[size].threads = self.threads
        return self._methods[size]

    def _make_folder(self, task: Task) -> None:
        if (name := task.name.rpartition("/")[0]) not in self._folders:
            task.output.parent.mkdir(parents=True, exist_ok=True)
            self._folders.add(name)

    def _recording_of(self, labels: Path) -> Reader | None:
        if self._arguments.sensor_size is None:
            for path in self._neighbours.nearest_first(labels):
                with suppress(NotEvents):
                    return open_reader(path, self._arguments)
        return None


class _Progress:
    """Sends how many more bytes of a file have been read, once for each hundredth of it."""

    def __init__(self, total: int, send: Send) -> None:
        self._total, self._send = total, send
        self.sent = 0

    def __call__(self, fraction: float) -> None:
        if (step := int(fraction * self._total) - self.sent) > max(self._total // 100, 1 << 20):
            self._send(step)
            self.sent += step


class _Neighbours:
    """Finds the recording that a file of labels belongs to."""

    def __init__(self, recordings: Sequence[Path]) -> None:
        self._recordings = recordings
        self._by_stem: dict[str, list[Path]] = {}
        self._sorted: list[str] = []

    def nearest_first(self, labels: Path) -> Iterator[Path]:
        """Those with the same name, as in PEDRo. Then those whose path starts most alike, as with
        Prophesee's `NAME_td.dat` and `NAME_bbox.npy`, or the folders of a DSEC sequence."""
        if not self._sorted:
            self._sorted = sorted(map(str, self._recordings))
            for path in self._recordings:
                self._by_stem.setdefault(path.stem, []).append(path)
        namesakes = self._by_stem.get(labels.stem, [])
        yield from sorted(namesakes, key=lambda path: -len({*path.parts} & {*labels.parts}))
        name, names = str(labels), self._sorted
        middle = bisect(names, name)
        before = (names[index] for index in reversed(range(middle)))
        after = (names[index] for index in range(middle, len(names)))
        yield from map(Path, merge(before, after, key=lambda other: -_shared_start(name, other)))


def _shared_start(one: str, other: str) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(one), len(other)))
