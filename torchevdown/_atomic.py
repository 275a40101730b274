"""Files that appear whole or not at all, even if the power fails."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path


def partial_name(path: Path) -> Path:
    """Beside `path`, so that renaming is atomic, and different for each writer."""
    return path.with_name(f"{path.name}.{os.urandom(4).hex()}.partial")


def publish(finished: Mapping[Path, Path]) -> None:
    """Give each partial file its final name, once its contents are on the disk."""
    if len(finished) > 1 and hasattr(os, "posix_fadvise"):
        for partial in finished:  # Starting all the writes first lets them share one wait.
            with partial.open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    for partial in finished:
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
    for partial, path in finished.items():
        partial.replace(path)
    for folder in {path.parent for path in finished.values()}:
        _sync_folder(folder)


def _sync_folder(folder: Path) -> None:
    """Wait until a folder's names are on the disk, where the system offers that."""
    with suppress(OSError):  # Windows and some network file systems refuse.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A name to write to, which becomes `path` if the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = partial_name(path)
    try:
        yield partial
        publish({partial: path})
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")
