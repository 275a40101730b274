"""Output folders. A marker file says that one is ours, and no other's files are replaced."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from torchevdown._atomic import write_text

RUN_MARKER, STUDY_MARKER = "torchevdown-run.json", "torchevdown-study.json"
_FORMAT_VERSION = 1


def read_marker(path: Path) -> dict[str, Any] | None:
    if not path.exists():
        return None
    marker = json.loads(path.read_text(encoding="utf-8"))
    if marker["format_version"] != _FORMAT_VERSION:
        raise ValueError(f"{path.parent} is from a newer version; upgrade torchevdown to use it")
    return marker


def write_marker(path: Path, **contents: Any) -> None:
    write_text(path, json.dumps({"format_version": _FORMAT_VERSION, **contents}) + "\n")


def refuse_foreign_files(
    marker: Path, outputs: Iterable[str], is_from_first_release: Callable[[Path], bool]
) -> None:
    """Raise if writing `outputs` beside `marker` would replace something of the user's.

    Version 0.1.0 left no marker, so the caller says how to recognise its folders.
    """
    folder = marker.parent
    # Looked for first, since another worker writes the marker before any of them.
    taken = [name for name in outputs if (folder / name).exists()]
    if taken and read_marker(marker) is None and not is_from_first_release(folder):
        raise FileExistsError(
            f"{folder} already holds {', '.join(taken)}, which this command did not write and "
            "would replace; choose a new folder"
        )


def is_output_folder(folder: Path) -> bool:
    return (folder / RUN_MARKER).exists() or (folder / STUDY_MARKER).exists()
