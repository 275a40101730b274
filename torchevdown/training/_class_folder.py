"""`data=folder`: labelled recordings, with one subfolder for each class."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from torchevdown.io import EVENT_DTYPE, READABLE_SUFFIXES, Reader, read
from torchevdown.training._event_files import (
    common_sensor,
    event_paths,
    open_recordings,
    summarised,
)

_SPLIT_OF_WORD = {
    "train": "train", "training": "train", "test": "test", "testing": "test",
    "val": "validation", "valid": "validation", "validation": "validation",
}  # fmt: skip
# So that one overlong recording does not set the length of all.
_COVERED_SHARE = 0.95


class ClassFolder:
    """A data set like tonic's, from `root/<class>/` or `root/train|test/<class>/`.

    Files can be in any readable format, and at any depth inside their class's folder. Each is read
    once here, so that a damaged one is reported before any training.

    Args:
        root: The folder.
        reader: Options of `torchevdown.io.Reader`, such as `{"time_unit": "s"}`.

    Attributes:
        classes: The names of the class folders, in order. A target is an index into them.
        splits: "train", "validation" or "test" for each sample. Without a test folder, a
            validation folder is the test split.
        sensor_size: The one that the files state, or else the smallest that holds all events.
        duration: The microseconds within which 95% of the recordings end.
        notes: What the readers assumed or left out.

    Raises:
        FileNotFoundError: If there are no recordings in class folders.
        ValueError: If the layout is ambiguous, a file is damaged, or the sensors differ.
    """

    def __init__(
        self, root: str | os.PathLike[str], reader: Mapping[str, Any] | None = None
    ) -> None:
        folder = Path(root).expanduser()
        self.name, self._options = folder.resolve().name, dict(reader or {})
        paths = [path for path in event_paths(folder) if path.parent != folder]
        found, sizes, durations, notes = [], [], [], []
        for each in open_recordings(paths, self._options):
            found.append(each.path)
            ends = [int(time) for chunk in each for time in chunk["t"][[0, -1]]]
            if ends:
                sizes.append((each.path, each.sensor_size[:2], each.size_source == "header"))
                durations.append(ends[-1] - ends[0] // 1000 * 1000 + 1)
            notes += [(each.path, note) for note in each.notes]
        if not sizes:
            raise FileNotFoundError(
                f"{folder} has no subfolders with event files; set data.root to a folder with one "
                f"subfolder for each class, of {', '.join(sorted(READABLE_SUFFIXES))} files"
            )
        # A file that links lead to twice counts once, or it could be both trained and tested on.
        samples = zip(found, *_layout(folder, found), strict=True)
        distinct = {(path.resolve(), *labels): (path, *labels) for path, *labels in samples}
        self.data, self.splits, names = map(list, zip(*distinct.values(), strict=True))
        self.classes = sorted(set(names), key=_natural_order)
        self.targets = list(map(self.classes.index, names))
        self.sensor_size = (*common_sensor(sizes), 2)
        self.duration = int(np.quantile(durations, _COVERED_SHARE, method="higher"))
        self.notes = summarised(notes)

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, index: int) -> tuple[np.ndarray, int]:
        options = {"sensor_size": self.sensor_size, **self._options}
        return read(self.data[index], **options).events, self.targets[index]

    def beginning(self, index: int, duration: int) -> np.ndarray:
        """Read a sample no further than is needed.

        Args:
            index: Of the sample.
            duration: In microseconds, from its first event.

        Returns:
            At least the events of that time.
        """
        chunks = []
        for chunk in Reader(self.data[index], **{"sensor_size": self.sensor_size, **self._options}):
            chunks.append(chunk)
            if chunk["t"][-1] - chunks[0]["t"][0] >= duration:
                break
        return np.concatenate(chunks or [np.empty(0, EVENT_DTYPE)])


def _layout(root: Path, paths: list[Path]) -> tuple[list[str], list[str]]:
    """Each file's split and class."""
    parts = [path.relative_to(root).parts for path in paths]
    split_of = {top: _split_named(top) for top in sorted({each[0] for each in parts})}
    found = set(split_of.values())
    if None not in found:
        if "test" not in found:
            split_of = {k: "test" if v == "validation" else v for k, v in split_of.items()}
        for path, each in zip(paths, parts, strict=True):
            if len(each) < 3:
                raise ValueError(f"{path} is in no class's folder; move it to {each[0]}/<class>/")
        splits, names = [str(split_of[each[0]]) for each in parts], [each[1] for each in parts]
    elif "train" in found and len(found) > 2:
        others = ", ".join(top for top, split in split_of.items() if split is None)
        raise ValueError(f"{root} has training and test folders, but also {others}; move that out")
    else:  # A class may well be called "train".
        splits, names = ["train"] * len(parts), [each[0] for each in parts]
    trained = {name for name, split in zip(names, splits, strict=True) if split == "train"}
    if trained and (untrained := sorted(set(names) - trained)):
        raise ValueError(f"{root} has no training samples of the class {', '.join(untrained)}")
    if len(set(names)) < 2:
        raise ValueError(
            f"{root} holds the one class {names[0]}; set data.root to the folder that has one "
            "subfolder for each class"
        )
    return splits, names


def _split_named(folder: str) -> str | None:
    """By any word of its name, as in `n-cars_train`, `test_set` and `ibmGestureTest`."""
    words = (word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", folder))
    return next((_SPLIT_OF_WORD[word] for word in words if word in _SPLIT_OF_WORD), None)


def _natural_order(name: str) -> tuple[list[Any], str]:
    """2 comes before 10."""
    pieces = re.split(r"([0-9]+)", name)
    return [int(piece) if odd % 2 else piece for odd, piece in enumerate(pieces)], name
