"""The data that a study runs on: a labelled data set, or a folder of recordings."""

import copy
import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from omegaconf import DictConfig

from torchevdown.arguments import whole_number
from torchevdown.grid import Size
from torchevdown.io import READABLE_SUFFIXES, Reader
from torchevdown.io._excerpts import first_events
from torchevdown.training._splits import Splits


@dataclass(frozen=True)
class Source:
    """`samples` are the ones to measure, and `fingerprint` changes when any of the data does."""

    title: str
    sensor_size: Size
    samples: list[np.ndarray]
    fingerprint: str
    has_labels: bool


def open_source(config: DictConfig) -> Source:
    count = whole_number("samples", config.samples, 1, 10**6)
    source = (_data_set if config.recordings is None else _folder)(config, count)
    if not source.samples:
        raise ValueError(f"{source.title} holds no events")
    return source


def _data_set(config: DictConfig, count: int) -> Source:
    data = copy.deepcopy(config.data)
    data.fold = 0
    splits = Splits(data)
    samples = list(filter(len, splits.examples(count)))
    held_out = (*splits.validation, *splits.test)
    labels = np.array([splits.label(sample) for sample in held_out])
    fingerprint = splits.fingerprint() + _digest(map(splits.events, held_out)) + _digest([labels])
    title = splits.name + " (simulated)" * splits.is_simulated + " (subset)" * splits.is_subset
    return Source(title, splits.sensor_size, samples, fingerprint, has_labels=True)


def _folder(config: DictConfig, count: int) -> Source:
    root = Path(str(config.recordings)).expanduser().resolve()
    own_files = Path(config.folder).expanduser().resolve()
    paths = [
        path
        for path in sorted(root.rglob("*"))
        if path.suffix.lower() in READABLE_SUFFIXES
        and not path.is_relative_to(own_files)
        and not any(part.startswith(".") for part in path.relative_to(root).parts)
    ]
    if not paths:
        suffixes = ", ".join(sorted(READABLE_SUFFIXES))
        raise ValueError(f"{root} is not a folder with event files ({suffixes}); set recordings=")
    chosen = np.linspace(0, len(paths) - 1, min(count, len(paths))).round().astype(int)
    readers = [Reader(paths[index], **config.reader) for index in chosen]
    width, height, _ = map(max, zip(*(reader.sensor_size for reader in readers), strict=True))
    for reader in readers:
        if reader.size_source == "header" and reader.sensor_size != (width, height, 2):
            raise ValueError(
                f"{reader.path} is from a smaller sensor than {width}x{height}; study each "
                "camera's files apart"
            )
    most = whole_number("events_per_file", config.events_per_file, 1, 10**9)
    samples = list(filter(len, (first_events(reader, most) for reader in readers)))
    is_subset = len(readers) < len(paths) or any(len(events) == most for events in samples)
    title = root.name + " (subset)" * is_subset
    return Source(title, (width, height), samples, _digest(samples), has_labels=False)


def _digest(arrays: Iterable[np.ndarray]) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        # Field by field, since the padding in a record is arbitrary.
        for column in [array[name] for name in array.dtype.names or ()] or [array]:
            digest.update(column.tobytes())
    return digest.hexdigest()
