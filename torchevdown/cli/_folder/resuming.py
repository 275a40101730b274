"""Judging the outputs that a folder already has against this run's settings."""

from collections.abc import Iterator, Sequence
from typing import Any

from torchevdown.cli._folder.manifest import Manifest, Record, Settings
from torchevdown.cli._folder.plan import COPY, Task
from torchevdown.cli._recipe import Recipe, as_flags


class EarlierOutputs:
    """`size` is one that the recipe builds for, and `reading` holds the reader's options."""

    def __init__(
        self,
        manifest: Manifest,
        recipe: Recipe,
        size: Sequence[int] | None,
        reading: dict[str, Any],
        force: bool,
    ) -> None:
        self._manifest, self._recipe = manifest, recipe
        self._size, self._reading, self._force = size, reading, force
        self._comparisons: dict[int, bool] = {}

    def record(self, task: Task) -> Record | None:
        return task.existing and self._manifest.record_of(task.name, task.existing)

    def tunings(self, recordings: Sequence[Task]) -> Iterator[Settings]:
        """The settings of outputs that differ from this run's in their tuning at most."""
        records = ((self.record(task), task) for task in recordings)
        distinct = {
            id(record.settings): record.settings
            for record, task in records
            if record and record.input == task.state and not self._is_replaced(record)
        }
        for settings in distinct.values():
            is_read_alike = settings.get("reading") == self._reading
            if (is_read_alike or not self._force) and self._is_this_method(settings):
                yield settings

    def fault_of(self, task: Task) -> str | None:
        """Why the task's output, which exists, is not current. None if it is."""
        if (record := self.record(task)) is None:
            was_made = self._manifest.records(task.name)
            return "has changed since it was made" if was_made else "is not in the manifest"
        if record.input != task.state:
            return "was made from an earlier state of its input"
        if task.kind == COPY:
            is_alike = not record.settings
        else:
            is_alike = record.settings.get("reading") == self._reading
            is_alike &= self._is_this_downscaler(record.settings)
        if not is_alike:
            return "was made with other settings"
        return "was made by version 0.1.0" if self._is_replaced(record) else None

    def other_downscaler(self, recordings: Sequence[Task]) -> str | None:
        """The flags of an output in the folder, if its downscaler is not this run's."""
        for record in filter(None, map(self.record, recordings)):
            if record.settings and not self._is_this_downscaler(record.settings):
                return as_flags(record.settings)
        return None

    def _is_replaced(self, record: Record) -> bool:
        """The outputs of version 1 lack their inputs' layout, and --force is how to ask for it."""
        return self._force and record.version == 1

    def _is_this_downscaler(self, settings: Settings) -> bool:
        tuned = settings.get("tuned", settings.get("tuned_digest"))
        return tuned == self._recipe.tuned and self._is_this_method(settings)

    def _is_this_method(self, settings: Settings) -> bool:
        # The manifest has one object for all the lines with the same settings.
        if id(settings) not in self._comparisons:
            self._comparisons[id(settings)] = self._recipe.is_described_by(settings, self._size)
        return self._comparisons[id(settings)]
