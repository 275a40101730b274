"""A folder run: which tasks are left, who does them, and how their files take their names."""

import argparse
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

from torchevdown import _atomic as atomic
from torchevdown.cli._flags import open_reader, reader_options
from torchevdown.cli._folder.maker import Maker, Outcome
from torchevdown.cli._folder.manifest import FileState, Manifest, Record
from torchevdown.cli._folder.plan import (
    COPY,
    RECORDING,
    Plan,
    Task,
    check_folders,
    no_event_files,
    shard_of,
    status_of,
)
from torchevdown.cli._folder.report import Report
from torchevdown.cli._folder.resuming import EarlierOutputs
from torchevdown.cli._messages import note, one_line, progress_bar
from torchevdown.cli._recipe import Recipe, as_json
from torchevdown.io import EventFileError
from torchevdown.io._resources import available_cores, available_memory

# A batch of small files costs one message, one write to the manifest and one wait for the disk.
_BATCH_FILES, _BATCH_BYTES = 128, 4 << 20
_WORKER_BYTES = 200e6
_FILES_TO_TRY = 64
_PARTIAL_NAME = re.compile(r"(.+)\.[0-9a-f]{8}\.partial")


class FolderRun:
    """Converts each recording and file of labels under a folder to the same place under another."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        check_folders(arguments.input, arguments.output)
        self._arguments = arguments
        self._recipe = Recipe(arguments)
        self._manifest = Manifest(arguments.output)
        self._plan = Plan(arguments, self._manifest)
        reading = as_json(reader_options(arguments))
        self._size = self._size_that_builds()
        self._earlier = EarlierOutputs(
            self._manifest, self._recipe, self._size, reading, arguments.force
        )
        if self._recipe.goal and self._plan.recordings:
            self._tune()
        self._settings = {**self._recipe.description(), "reading": reading}
        self._complete: set[str] = set()
        self.report = Report(self._plan.left_out)

    def run(self) -> None:
        tasks = self._plan.tasks
        own = shard_of(tasks, *self._arguments.shard) if self._arguments.shard else tasks
        due = [task for task in own if self._is_due(task)]
        rival = self._earlier.other_downscaler(self._plan.recordings)
        if rival and not self._arguments.force:
            note(f"{self._arguments.output} was made with {rival}")
            self.report.not_started = len(due)
        elif due:
            self._make(due)
        self._remove_stale_partials()
        if len(self.report.left_out) - len(self._plan.left_out) == len(tasks):
            raise no_event_files(self._arguments.input)

    def _size_that_builds(self) -> Sequence[int] | None:
        """A bad setting is one error, and not one for each file. A bad file waits its turn."""
        errors: list[ValueError] = []
        for size in self._sizes_to_try():
            try:
                self._recipe.build(size)
                return size
            except ValueError as error:
                errors.append(error)
        if errors:
            raise errors[-1]
        return None

    def _sizes_to_try(self) -> Iterator[Sequence[int] | None]:
        if self._arguments.sensor_size:
            yield self._arguments.sensor_size
            return
        for task in self._plan.recordings[:_FILES_TO_TRY]:
            with suppress(EventFileError):
                reader = open_reader(task.source, self._arguments)
                if reader.size_source == "extent":
                    yield None  # Most settings need no size, which spares a pass over the file.
                yield reader.sensor_size

    def _tune(self) -> None:
        """Once for the whole tree. A resumed run takes the value that its outputs have."""
        from torchevdown.cli import _tuning as tuning

        recordings = self._plan.recordings
        openers = [partial(open_reader, task.source, self._arguments) for task in recordings]
        for settings in self._earlier.tunings(recordings):
            if "tuned_digest" in settings:
                settings.update(tuning.recover(self._recipe, openers, settings["tuned_digest"]))
            if settings.get("goal") == self._recipe.goal:
                self._recipe.tuned = settings["tuned"]
                note(f"{self._recipe.name}: keeping the value that the earlier run was tuned to")
                return
        tuning.tune(self._recipe, openers, [task.bytes for task in recordings])

    def _is_due(self, task: Task) -> bool:
        """Whether the output is to be made. If not, the report gets the reason."""
        if task.existing is None:
            return True
        record = self._earlier.record(task)
        if (fault := self._earlier.fault_of(task)) is None:
            self.report.add_done_earlier(task, record and record.events)
            self._complete.add(task.name)
        elif self._arguments.force:
            return True
        elif record is None and task.kind == RECORDING and not self._plan.is_recording(task.source):
            self.report.left_out.append(task.source)
        else:
            self.report.conflicts.append(
                f"{task.source}: {task.output} exists, and {fault}; --force replaces it"
            )
        return False

    def _make(self, tasks: list[Task]) -> None:
        self._manifest.append([])  # From now on the folder is known as an output.
        partials = [atomic.partial_name(task.output) for task in tasks]
        recordings = [task.source for task in self._plan.recordings]
        maker = Maker(self._arguments, self._recipe, tasks, partials, recordings)
        batches = _batches(tasks)
        cores = self._arguments.jobs or available_cores()
        room = (
            cores if self._arguments.jobs else int(min(available_memory() / _WORKER_BYTES, cores))
        )
        workers = max(1, min(room, len(batches)))
        alone = batches if workers == 1 else []

        def receive(message: Any, advance: Callable[[int], object], may_retry: bool) -> None:
            if isinstance(message, int):
                advance(message)
                return
            # A file that does not fit in one worker's share of the memory may fit in all of it.
            alone.extend([each.number] for each in message if may_retry and each.lacked_memory)
            settled = [each for each in message if not (may_retry and each.lacked_memory)]
            self._settle([(tasks[each.number], partials[each.number], each) for each in settled])

        try:
            with progress_bar(sum(task.bytes for task in tasks)) as advance:
                if workers > 1:
                    from torchevdown.cli._folder.workers import in_processes

                    maker.threads, maker.memory_share = cores // workers, 1 / workers
                    maker.warm_up(self._size, has_large_files=len(batches[0]) == 1)
                    with closing(in_processes(maker, batches, workers)) as messages:
                        for message in messages:
                            receive(message, advance, may_retry=True)
                maker.threads, maker.memory_share = cores, 1.0
                for batch in alone:
                    maker(batch, partial(receive, advance=advance, may_retry=False))
        finally:
            for task, path in zip(tasks, partials, strict=True):
                if task.name not in self._complete:
                    with suppress(OSError):
                        path.unlink()

    def _settle(self, results: list[tuple[Task, Path, Outcome]]) -> None:
        finished = []
        for task, path, outcome in results:
            if outcome.holds_no_events:
                self.report.left_out.append(task.source)
                continue
            if self._is_still_due(task):
                if outcome.failure is None:
                    finished.append((task, path, outcome))
                    continue
                self.report.failures.append(f"{task.source}: {outcome.failure}")
            with suppress(OSError):
                path.unlink()
        if finished:
            self._publish(finished)

    def _is_still_due(self, task: Task) -> bool:
        """Another run may have made the output meanwhile."""
        status = status_of(task.output)
        if status is None or FileState.of(status) == task.existing:
            return True
        task.existing = FileState.of(status)
        self._manifest.refresh()
        return self._is_due(task)

    def _publish(self, finished: list[tuple[Task, Path, Outcome]]) -> None:
        try:
            self._manifest.append([self._new_record(*result) for result in finished])
            atomic.publish({path: task.output for task, path, _ in finished})
        except OSError as error:
            for task, path, outcome in finished:
                if len(finished) > 1 and path.exists():
                    self._publish([(task, path, outcome)])
                elif self._is_still_due(task):
                    self.report.failures.append(f"{task.source}: {one_line(error)}")
        else:
            for task, _, outcome in finished:
                self.report.add_made(task, outcome)
                self._complete.add(task.name)

    def _new_record(self, task: Task, path: Path, outcome: Outcome) -> Record:
        made = outcome.conversion
        counts = (made.events_in, made.events_out) if made else None
        return Record(
            task.name, task.state or FileState.of(task.source.stat()), FileState.of(path.stat()),
            {} if task.kind == COPY else self._settings, counts,
        )  # fmt: skip

    def _remove_stale_partials(self) -> None:
        """Only those of complete outputs, so that a run beside this one loses nothing it needs."""
        for folder in {name[: name.rfind("/") + 1] for name in self._complete}:
            with suppress(OSError):
                for path in (self._arguments.output / folder).glob("*.partial"):
                    match = _PARTIAL_NAME.fullmatch(path.name)
                    if match and folder + match[1] in self._complete:
                        path.unlink(missing_ok=True)


def _batches(tasks: Sequence[Task]) -> list[list[int]]:
    """Task numbers. The largest files go first, so that no worker is left with one at the end."""
    batches: list[list[int]] = []
    size = 0
    for number in sorted(range(len(tasks)), key=lambda n: -max(tasks[n].bytes, _BATCH_BYTES)):
        size += tasks[number].bytes
        if not batches or size > _BATCH_BYTES or len(batches[-1]) == _BATCH_FILES:
            batches.append([])
            size = tasks[number].bytes
        batches[-1].append(number)
    return batches
