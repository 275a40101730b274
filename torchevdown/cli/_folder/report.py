"""What a folder run tells the user when it ends."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from torchevdown.cli._folder.maker import Outcome
from torchevdown.cli._folder.plan import COPY, RECORDING, Task
from torchevdown.cli._messages import note, size_text
from torchevdown.io import Conversion
from torchevdown.io._errors import counted

_MOST_ALIKE = 20


class Report:
    def __init__(self, left_out: Sequence[Path]) -> None:
        self.total = Conversion()
        self.left_out = list(left_out)
        self.made: Counter[str] = Counter()
        self.done_earlier = 0
        self.failures: list[str] = []
        self.conflicts: list[str] = []
        self.not_started = 0
        self._emptied: list[Path] = []
        self._extents: set[tuple[int, ...]] = set()
        self._notes: dict[str, list[tuple[Path, str]]] = defaultdict(list)

    @property
    def failed(self) -> int:
        return len(self.failures) + len(self.conflicts)

    def add_made(self, task: Task, outcome: Outcome) -> None:
        self.made[task.kind] += 1
        if conversion := outcome.conversion:
            self.total += conversion
            self._count_if_emptied(task, (conversion.events_in, conversion.events_out))
        if outcome.extent:
            self._extents.add(outcome.extent)
        for text in outcome.notes:
            self._notes[re.sub(r"\d[\d,]*", "", text)].append((task.source, text))

    def add_done_earlier(self, task: Task, events: Sequence[int] | None) -> None:
        self.done_earlier += 1
        self._count_if_emptied(task, events)

    def print(self) -> None:
        for alike in sorted(map(sorted, self._notes.values())):
            others = f" (and {counted(len(alike) - 1, 'more file')} like it)" if alike[1:] else ""
            note("{}: {}".format(*alike[0]) + others)
        self._note_extents()
        self._note_left_out()
        if self._emptied:
            note(
                f"{counted(len(self._emptied), 'recording')} came out empty, such as "
                f"{min(self._emptied)}: try a smaller --factor, or --keep 0.05"
            )
        print(
            f"{self.made.total()} files converted, {self.done_earlier} done earlier, "
            f"{self.failed} failed"
        )
        if self.made.keys() - {RECORDING}:
            kinds = sorted(self.made.items(), key=lambda item: (item[0] != RECORDING, item[0]))
            print(", ".join(_made_text(kind, count) for kind, count in kinds))

    def print_failures(self) -> None:
        for failure in (*sorted(self.failures), *self.conflicts[:_MOST_ALIKE]):
            note(f"failed: {failure}")
        if more := self.conflicts[_MOST_ALIKE:]:
            note(f"failed: {counted(len(more), 'more output')} in the way")
        if self.not_started:
            note(
                f"{counted(self.not_started, 'other file')} not started, so that the folder does "
                "not mix two downscalers"
            )

    def _count_if_emptied(self, task: Task, events: Sequence[int] | None) -> None:
        if events and events[0] and not events[1]:
            self._emptied.append(task.source)

    def _note_extents(self) -> None:
        if sizes := [size_text(size) for size in sorted(self._extents)]:
            taken = f"{len(sizes)} sizes, {sizes[0]} to {sizes[-1]}," if sizes[1:] else sizes[0]
            note(
                f"files state no sensor size: took {taken} from their events; --sensor-size "
                "gives them all one size"
            )

    def _note_left_out(self) -> None:
        kinds: dict[str, list[Path]] = defaultdict(list)
        for path in self.left_out:
            kinds[path.suffix.lower() or "with no suffix"].append(path)
        if kinds:
            note(
                f"left out {counted(len(self.left_out), 'other file')}. --copy GLOB carries them "
                "unchanged, so a calibration or an image still has the old size:"
            )
        for kind, paths in sorted(kinds.items()):
            note(f"  {len(paths):,} {kind}{', such as' if paths[1:] else ':'} {min(paths)}")


def _made_text(kind: str, count: int) -> str:
    if kind == COPY:
        return f"{counted(count, 'other file')} copied"
    return f"{counted(count, kind)} {'downscaled' if kind == RECORDING else 'mapped'}"
