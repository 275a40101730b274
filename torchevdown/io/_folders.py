"""Listing the files under a folder."""

import os
from collections.abc import Iterator
from pathlib import Path

# What unzipping an archive from a Mac leaves: a file of metadata under each real file's name.
_LITTER = "__MACOSX"


def find_files(folder: str | os.PathLike[str]) -> list[Path]:
    """Every file under a folder, sorted by path.

    Links are followed, so a folder that two links reach is listed under both. A link back to a
    folder that contains it is not followed. A link to nothing is listed, so that reading it
    reports the fault. Names that start with a dot are skipped, and so is ``__MACOSX``.

    Args:
        folder: Where to look.

    Returns:
        Paths that start with ``folder`` as it was given. Keep the event files among them with
        ``path.suffix.lower() in READABLE_SUFFIXES``.

    Raises:
        OSError: ``folder``, or a folder under it, cannot be listed.
    """
    root = Path(folder)
    above = frozenset(_identity(parent.stat()) for parent in root.resolve().parents)
    return list(_walk(root, above))


def _walk(folder: Path, above: frozenset[tuple[int, int]]) -> Iterator[Path]:
    if (identity := _identity(folder.stat())) in above:
        return
    with os.scandir(folder) as listing:
        entries = sorted(listing, key=lambda entry: entry.name)
    for entry in entries:
        if entry.name.startswith(".") or entry.name == _LITTER:
            continue
        path = folder / entry.name
        # `Path.is_dir` is false for a link to itself, where the entry's own method raises.
        if path.is_dir() if entry.is_symlink() else entry.is_dir():
            yield from _walk(path, above | {identity})
        else:
            yield path


def _identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino
