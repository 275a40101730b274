"""What a folder run has finished, and from what, so that it can be resumed."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

LEDGER_NAME = "torchevdown.jsonl"


class Ledger:
    """One line an output, appended just before the output takes its name."""

    def __init__(self, folder: Path, settings: str) -> None:
        self._path, self._settings = folder / LEDGER_NAME, settings
        self._entries: set[str] = set()
        with suppress(FileNotFoundError):
            self._entries = set(self._path.read_text("ascii", errors="replace").splitlines())

    def vouches_for(self, source: Path, output: Path) -> bool:
        """Whether `output` is as these settings made it, from `source` as it is now."""
        return output.exists() and self._entry(source, output, output) in self._entries

    def record(self, source: Path, output: Path, content: Path) -> None:
        with self._path.open("a", encoding="ascii") as file:
            # The newline comes first, so that a line cut off by a full disk spoils no other.
            file.write(f"\n{self._entry(source, output, content)}")

    def _entry(self, source: Path, output: Path, content: Path) -> str:
        name = output.relative_to(self._path.parent).as_posix()
        files = {"input": _version(source), "output": _version(content)}
        return json.dumps({"name": name, **files, "settings": self._settings})


def _version(path: Path) -> dict[str, Any]:
    status = path.stat()
    return {"bytes": status.st_size, "modified_ns": status.st_mtime_ns}
