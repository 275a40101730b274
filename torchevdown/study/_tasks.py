"""A piece of a study that is done once, by whichever worker is first."""

import json
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from torchevdown._atomic import write_text
from torchevdown.errors import BudgetMissed, BudgetOutOfRange


class Task(NamedTuple):
    """Its folder is named for everything that its result depends on, so none is ever stale."""

    title: str
    folder: Path
    compute: Callable[[Path], dict[str, Any]]

    @property
    def path(self) -> Path:
        return self.folder / "outcome.json"

    def read(self) -> dict[str, Any] | None:
        return json.loads(self.path.read_text(encoding="utf-8")) if self.path.exists() else None

    def forget(self) -> None:
        self.path.unlink(missing_ok=True)

    def finish(self, wait: bool = True) -> None:
        """Without `wait`, leave it to a worker that is already on it."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with suppress(Timeout), FileLock(self.folder / "lock", timeout=-1 if wait else 0):
            if self.path.exists():
                return
            print(self.title, flush=True)
            try:
                # The report shows what share was reached.
                with warnings.catch_warnings(action="ignore", category=BudgetMissed):
                    outcome = self.compute(self.folder)
            except BudgetOutOfRange as error:
                outcome = {"unreachable": str(error)}
            write_text(self.path, json.dumps(outcome) + "\n")
