"""The processes of one run: started here, or by a launcher such as torchrun or srun.

Lightning would start them by running the command line again, which repeats a whole sweep or study.
Here each gets just the one run, and ends with it.
"""

import os
import pickle
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, cast

import lightning
import torch

from torchevdown._atomic import replacing

_RENDEZVOUS = "TORCHEVDOWN_RENDEZVOUS"


class Processes:
    """Those that a `trainer` config asks for."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        if str(options.get("strategy")).startswith(("ddp_spawn", "ddp_fork", "ddp_notebook")):
            raise ValueError(f"trainer.strategy={options['strategy']} is not supported; use ddp")
        idle: dict[str, Any] = {"logger": False, "enable_checkpointing": False}
        self._trainer = lightning.Trainer(**{**options, **idle})
        self._strategy = cast(Any, self._trainer.strategy)
        self.count = self._trainer.world_size
        self.on_this_machine = self._trainer.num_devices
        self.are_started = (
            self.count == 1 or self._strategy.cluster_environment.creates_processes_externally
        )

    @property
    def is_first(self) -> bool:
        return self._trainer.is_global_zero

    def connect(self) -> None:
        if self.count == 1:
            return
        self._strategy.cluster_environment.validate_settings(
            self.on_this_machine, self._trainer.num_nodes
        )
        if (rendezvous := os.environ.get(_RENDEZVOUS)) is not None:
            device, rank = self._strategy.root_device, self._trainer.global_rank
            backend = torch.distributed.get_default_backend_for_device(device)
            torch.distributed.init_process_group(
                backend, rendezvous, world_size=self.count, rank=rank
            )
        self._strategy.setup_environment()

    def on_first[T](self, action: Callable[[], T]) -> T:
        """Only the first process does it. All get its result, or its error."""
        outcome: Any = _attempt(action) if self.is_first else None
        return _unpacked(self._strategy.broadcast(outcome))

    def start[T](self, job: Callable[[], T]) -> T:
        """Do `job` in each of this machine's processes, and give the first one's result."""
        with tempfile.TemporaryDirectory() as name, ExitStack() as cleanup:
            folder = Path(name)
            (folder / "job").write_bytes(pickle.dumps(job))
            shared = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
            if self._trainer.num_nodes == 1:  # A file needs no free port.
                shared[_RENDEZVOUS] = (folder / "rendezvous").as_uri()
            command = [sys.executable, "-c", f"from {__name__} import _work; _work()", name]
            children = []
            for rank in range(self.on_this_machine):
                environment = shared | {"LOCAL_RANK": str(rank)}
                child = subprocess.Popen(command, stdin=subprocess.PIPE, env=environment)
                cleanup.enter_context(child)
                cleanup.callback(child.kill)
                children.append(child)
            while not any(codes := [child.poll() for child in children]) and None in codes:
                time.sleep(0.05)
            # The error of the process that failed first is the cause of the others'.
            if errors := sorted(folder.glob("*.error"), key=lambda path: path.stat().st_mtime_ns):
                raise pickle.loads(errors[0].read_bytes())
            if any(codes):
                raise ChildProcessError(f"the training processes ended with the statuses {codes}")
            return pickle.loads((folder / "0.result").read_bytes())


def _attempt(action: Callable[[], Any]) -> tuple[Any, Exception | None]:
    try:
        return action(), None
    except Exception as error:
        return None, error


def _unpacked[T](outcome: tuple[T, Exception | None]) -> T:
    result, error = outcome
    if error is not None:
        raise error
    return result


def _work() -> None:
    """A started process. It unpickles only what its parent wrote to a private folder."""
    threading.Thread(target=_end_with_parent, daemon=True).start()
    folder, rank = Path(sys.argv[1]), os.environ["LOCAL_RANK"]
    result, error = _attempt(pickle.loads((folder / "job").read_bytes()))
    if error is None:
        (folder / f"{rank}.result").write_bytes(pickle.dumps(result))
        return
    error.add_note("".join(traceback.format_exception(error)))
    with replacing(folder / f"{rank}.error") as partial:
        partial.write_bytes(pickle.dumps(error))
    os._exit(1)  # An orderly exit would wait for the other processes.


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)  # Returns when the parent's end of the pipe closes.
    os._exit(1)
