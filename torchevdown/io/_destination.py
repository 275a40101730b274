"""Which files an output may replace."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from torchevdown import _atomic as atomic
from torchevdown.io._errors import EventFileError, naming


class Destination:
    """A path that is checked at once, and again just before a finished file takes it."""

    def __init__(self, path: Path, overwrite: bool, source: str | os.PathLike[str] | None) -> None:
        self.path, self._overwrite, self._source = path, overwrite, source
        self._check()

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """A name to write to, which becomes ``path`` if the block ends without an error."""
        with ExitStack() as stack:
            yield stack.enter_context(atomic.replacing(self.path))
            self._check()
            with naming(self.path):
                stack.close()

    def _check(self) -> None:
        with naming(self.path):
            if not self.path.parent.is_dir():
                raise EventFileError(f"there is no folder {self.path.parent}")
            if not self.path.exists():
                return
            if self._source is not None and self.path.samefile(self._source):
                raise EventFileError("is the input, which is never replaced")
            if not self.path.is_file():
                raise EventFileError("exists, and is not a plain file")
            if not self._overwrite:
                raise EventFileError("exists already", overwrite=True)
