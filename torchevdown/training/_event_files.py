"""The recordings under a folder."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from torchevdown._grid import Size
from torchevdown.io import READABLE_SUFFIXES, NotEvents, Reader, find_files
from torchevdown.training._folders import is_output_folder


def event_paths(root: Path) -> list[Path]:
    """The files in a readable format, but for those that a run or a study wrote."""

    @cache
    def is_output(folder: Path) -> bool:
        return folder != root and (is_output_folder(folder) or is_output(folder.parent))

    paths = find_files(root) if root.is_dir() else []
    return [p for p in paths if p.suffix.lower() in READABLE_SUFFIXES and not is_output(p.parent)]


def open_recordings(paths: Iterable[Path], options: Mapping[str, Any]) -> Iterator[Reader]:
    """Passes over the files that hold something else, such as a README or a table of labels."""
    for path in paths:
        try:
            reader = Reader(path, **options)
        except NotEvents:
            continue
        yield reader


def common_sensor(sizes: Sequence[tuple[Path, Size, bool]]) -> Size:
    """From each file's path, its size, and whether its header states that size."""
    width, height = (max(size[axis] for _, size, _ in sizes) for axis in (0, 1))
    for path, size, is_stated in sizes:
        if is_stated and size != (width, height):
            raise ValueError(
                f"{path} is from a {size[0]}x{size[1]} sensor, and other files need "
                f"{width}x{height}; keep each camera's files apart"
            )
    return width, height


def summarised(notes: Iterable[tuple[Path, str]], most: int = 5) -> list[str]:
    """The readers' notes on many files, each said once."""
    counts: Counter[str] = Counter()
    first: dict[str, Path] = {}
    for path, note in notes:
        counts[note] += 1
        first.setdefault(note, path)
    lines = [
        f"{first[note]}{f' (and {count - 1} more files)' if count > 1 else ''}: {note}"
        for note, count in counts.most_common(most)
    ]
    return lines + [f"... and {len(counts) - most} more such notes"] * (len(counts) > most)
