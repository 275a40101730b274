"""What is to become of each file under the input folder."""

import argparse
import os
import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import count
from pathlib import Path

from torchevdown.cli._flags import open_reader
from torchevdown.cli._folder.manifest import MANIFEST_NAME, FileState, Manifest
from torchevdown.cli._messages import USER_ERRORS, note
from torchevdown.io import READABLE_SUFFIXES, WRITABLE_SUFFIXES, NotEvents, find_files
from torchevdown.io._errors import counted
from torchevdown.io._labels import Labels, YoloBoxes, recognise

RECORDING, COPY = "recording", "copy"
DEFAULT_SUFFIX = ".npy"


@dataclass
class Task:
    """One file to make.

    Attributes:
        source: The input.
        name: The output's path within its folder.
        kind: `RECORDING`, `COPY`, or that of `labels`.
        state: The input's when the run began, or None if it could not be seen.
        existing: The output's when the run began, or None if there was none.
    """

    source: Path
    name: str
    output: Path
    kind: str
    labels: type[Labels] | None = None
    state: FileState | None = None
    existing: FileState | None = None

    @property
    def bytes(self) -> int:
        return self.state.bytes if self.state else 0


class Plan:
    """The tasks in the order of their names, and the files that are left out.

    A recording keeps its format if that can be written and no other is named.
    """

    def __init__(self, arguments: argparse.Namespace, manifest: Manifest) -> None:
        self._arguments = arguments
        self.left_out: list[Path] = []
        files = _input_files(arguments.input, arguments.output)
        labels = _labels_among(files.values())
        suffixes = _output_suffixes(arguments.format, files, manifest)
        self.tasks: list[Task] = []
        for name, path in files.items():
            stem, suffix = posixpath.splitext(name)
            is_excluded = _matches(name, arguments.exclude)
            is_readable = suffix.lower() in READABLE_SUFFIXES and not is_excluded
            if not is_excluded and (kind := labels.get(path)):
                self._add(path, name, kind.kind, kind)
            elif _matches(name, arguments.copy) and not (is_readable and self.is_recording(path)):
                self._add(path, name, COPY)
            elif is_readable:
                self._add(path, stem + (suffixes.get(suffix.lower()) or suffix), RECORDING)
            else:
                self.left_out.append(path)
        self._refuse_shared_outputs()
        self._look_at_files()
        if all(task.kind == COPY for task in self.tasks):
            raise no_event_files(arguments.input)
        for pattern in (*arguments.copy, *arguments.exclude):
            if not any(_matches(name, [pattern]) for name in files):
                note(f"no file matches {pattern!r}")

    @property
    def recordings(self) -> list[Task]:
        return [task for task in self.tasks if task.kind == RECORDING]

    def is_recording(self, path: Path) -> bool:
        """It takes a look inside, so most files are asked only when their turn comes."""
        try:
            open_reader(path, self._arguments)
        except USER_ERRORS as error:
            return not holds_no_events(path, error)
        return True

    def _add(self, source: Path, name: str, kind: str, labels: type[Labels] | None = None) -> None:
        self.tasks.append(Task(source, name, self._arguments.output / name, kind, labels))

    def _refuse_shared_outputs(self) -> None:
        # Without case, as on macOS and Windows.
        claims = Counter(task.name.casefold() for task in self.tasks)
        tasks, self.tasks = self.tasks, []
        claimed: dict[str, Task] = {}
        for task in tasks:
            key = task.name.casefold()
            if claims[key] > 1 and task.kind == RECORDING and not self.is_recording(task.source):
                self.left_out.append(task.source)
            elif (rival := claimed.setdefault(key, task)) is task:
                self.tasks.append(task)
            else:
                raise ValueError(
                    f"{rival.source} and {task.source} would both become {task.output}; rename "
                    "one, or pass it to --exclude"
                )

    def _look_at_files(self) -> None:
        inputs, outputs = set(), {}
        has_outputs = self._arguments.output.exists()
        for task in self.tasks:
            if status := status_of(task.source):
                task.state = FileState.of(status)
                inputs.add((status.st_dev, status.st_ino))
            if has_outputs and (status := status_of(task.output)):
                task.existing = FileState.of(status)
                outputs[status.st_dev, status.st_ino] = task.output
        # An input can be a link into the output folder.
        if shared := [path for identity, path in outputs.items() if identity in inputs]:
            raise ValueError(f"{shared[0]} is both an input and an output; choose another folder")


def check_folders(inputs: Path, outputs: Path) -> None:
    if outputs.exists() and not outputs.is_dir():
        raise ValueError(f"{outputs} is a file, but the input is a folder")
    if inputs.resolve().is_relative_to(outputs.resolve()):
        raise ValueError(f"the output folder {outputs} holds the input; choose another")


def no_event_files(folder: Path) -> ValueError:
    return ValueError(f"{folder} holds no event files ({', '.join(sorted(READABLE_SUFFIXES))})")


def holds_no_events(path: Path, error: BaseException) -> bool:
    """Whether a file that the reader refused is no recording, as against a damaged one."""
    if isinstance(error, NotEvents):
        return True
    return path.suffix.lower() == ".txt" and path.is_file() and not path.stat().st_size


def status_of(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except OSError:
        return None


def shard_of(tasks: Sequence[Task], index: int, shards: int) -> list[Task]:
    """Each kind of file is dealt out in turn, which spreads the large ones.

    Sizes play no part, so that mending a file between two shards moves no file to another.
    """
    turns: dict[tuple[str, str], Iterator[int]] = defaultdict(count)
    return [task for task in tasks if next(turns[task.kind, task.source.suffix]) % shards == index]


def _input_files(root: Path, outputs: Path) -> dict[str, Path]:
    """By their paths within the input, without what this or an earlier run wrote there."""
    depth, real_outputs = len(root.parts), outputs.resolve()
    files = {"/".join(path.parts[depth:]): path for path in find_files(root)}
    folders = {posixpath.dirname(name) for name in files}
    own = {name for name in folders if (root / name).resolve().is_relative_to(real_outputs)}
    files = {name: path for name, path in files.items() if posixpath.dirname(name) not in own}

    folders = {posixpath.dirname(name) for name in files if name.endswith(f"/{MANIFEST_NAME}")}
    files = {name: path for name, path in files.items() if path.name != MANIFEST_NAME}
    earlier = {f"{folder}/{name}" for folder in folders for name in Manifest(root / folder).names()}
    fresh = {name: path for name, path in files.items() if name not in earlier}
    if not any(path.suffix.lower() in READABLE_SUFFIXES for path in fresh.values()):
        return files  # With nothing else to convert, the earlier outputs are what is meant.
    if len(fresh) < len(files):
        note(
            f"passed over {counted(len(files) - len(fresh), 'earlier output')}, as in "
            f"{root / min(folders)}; name that as the input to downscale them again"
        )
    return fresh


def _labels_among(paths: Iterable[Path]) -> dict[Path, type[Labels]]:
    candidates = list(paths)
    labels = {path: kind for path in candidates if (kind := recognise(path))}
    # YOLO's file for a frame with no objects is empty.
    if folders := {path.parent for path, kind in labels.items() if kind is YoloBoxes}:
        for path in candidates:
            if path.suffix.lower() == ".txt" and path.parent in folders:
                status = status_of(path)
                labels.update({path: YoloBoxes} if status and not status.st_size else {})
    return labels


def _output_suffixes(named: str | None, files: Iterable[str], manifest: Manifest) -> dict[str, str]:
    """For each suffix of recordings that changes, what it becomes."""
    if named:
        if (suffix := f".{named.lower().removeprefix('.')}") not in WRITABLE_SUFFIXES:
            raise ValueError(f"--format must be one of {', '.join(sorted(WRITABLE_SUFFIXES))}")
        return dict.fromkeys(READABLE_SUFFIXES, suffix)
    changed = set(READABLE_SUFFIXES - WRITABLE_SUFFIXES)
    # Version 0.1.0 could not write DAT. A folder that it began goes on as it was.
    for name in files:
        if name.lower().endswith(".dat") and (twin := name[:-4] + DEFAULT_SUFFIX) not in files:
            changed.update(".dat" for record in manifest.records(twin) if record.version == 1)
    return dict.fromkeys(changed, DEFAULT_SUFFIX)


def _matches(name: str, patterns: Sequence[str]) -> bool:
    """A pattern fits a path, a folder on it, or any end of those. Its `*` also crosses a `/`."""
    return any(fnmatchcase(f"/{name}/", f"*/{pattern.strip('/')}/*") for pattern in patterns)
