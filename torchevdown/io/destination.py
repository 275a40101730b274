"""Where an output goes, so that it appears complete or not at all."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from torchevdown.atomic import partial_name
from torchevdown.io._errors import EventFileError, naming


class Destination:
    """Write to `partial`, then `commit` or `discard`. A `with` block gives it, and does either."""

    def __init__(
        self,
        path: Path,
        overwrite: bool,
        source: str | os.PathLike[str] | None,
        on_complete: Callable[[Path], object] | None = None,
    ) -> None:
        self._path, self._overwrite, self._source = path, overwrite, source
        self._on_complete = on_complete
        self._check()
        self.partial = partial_name(path)

    def commit(self) -> None:
        with self.partial.open("rb+") as file:
            os.fsync(file.fileno())
        self._check()
        if self._on_complete is not None:
            self._on_complete(self.partial)
        self.partial.replace(self._path)

    def discard(self) -> None:
        with suppress(OSError):
            self.partial.unlink()

    def __enter__(self) -> Path:
        return self.partial

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        try:
            with naming(self._path):
                if error is not None:
                    raise error
                self.commit()
        finally:
            self.discard()

    def _check(self) -> None:
        with naming(self._path):
            if not self._path.parent.is_dir():
                raise EventFileError(f"there is no folder {self._path.parent}")
            if not self._path.exists():
                return
            if self._source is not None and self._path.samefile(self._source):
                raise EventFileError("is the input, which is never replaced")
            if not self._path.is_file():
                raise EventFileError("exists, and is not a plain file")
            if not self._overwrite:
                raise EventFileError("exists already", overwrite=True)
