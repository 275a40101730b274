"""What gives a setting its accuracy: our own training run, or the user's function."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from omegaconf import OmegaConf

from torchevdown._arguments import whole_number
from torchevdown._downscalers import Downscaler
from torchevdown.study._plan import Setting
from torchevdown.study._source import Source
from torchevdown.training._checkpoints import load_downscaler
from torchevdown.training._fitting import quiet_lightning
from torchevdown.training._outputs import describe_model
from torchevdown.training._processes import Processes
from torchevdown.training._run import check_numbers, run
from torchevdown.training._settings import decisive, network_class, source_hash
from torchevdown.training._store import SampleStore


class Scorer(Protocol):
    """`identity` is all that its results depend on, besides the data, setting and seed."""

    classifier: str
    metric: str
    folds: int
    identity: Any

    def score(self, setting: Setting, seed: int, fold: int, folder: Path) -> dict[str, Any]:
        """A run's `result.json`, or `{"scores": ...}` for each test sample or for all at once."""

    def downscaler(self, setting: Setting, folder: Path) -> Downscaler:
        """The one that was scored in `folder`."""


class TrainingScorer:
    metric = "accuracy"

    def __init__(self, config: dict[str, Any], store: SampleStore, folder: Path) -> None:
        self._groups = {group: config[group] for group in ("data", "model", "trainer")}
        check_numbers(self._groups)
        with quiet_lightning():
            processes = Processes(config["trainer"])
        if processes.count > 1 and processes.are_started:
            raise ValueError(
                "a study starts the processes of each run itself; run it without torchrun or "
                "several srun tasks, and share the work with worker="
            )
        self._store, self._networks = store, folder.resolve() / "networks"
        model = config["model"]
        self.classifier = describe_model(model, store)
        self.folds = whole_number("data.folds", config["data"]["folds"] or 1, 1, 100)
        self.identity: list[Any] = [
            decisive(self._groups) | {"data.fold": 0},
            source_hash(network_class(model)),
        ]
        if model["pretrained"] is not None:
            path = Path(model["pretrained"]).expanduser()
            files = filter(Path.is_file, [path, *sorted(path.glob("*"))])
            self.identity.append([(each.name, each.stat().st_mtime_ns) for each in files])

    def score(self, setting: Setting, seed: int, fold: int, folder: Path) -> dict[str, Any]:
        config = OmegaConf.create({**self._groups, "downscaler": setting.config, "seed": seed})
        config.data.fold, config.trainer.enable_progress_bar = fold, False
        if config.model.get("pretrain_dir", "") is None:
            config.model.pretrain_dir = str(self._networks)
        return run(config, folder, pictures=False, store=self._store)

    def downscaler(self, setting: Setting, folder: Path) -> Downscaler:
        return load_downscaler(folder)


class FunctionScorer:
    folds = 1

    def __init__(
        self,
        function: Callable[[Downscaler, int], Any],
        source: Source,
        classifier: str,
        metric: str,
    ) -> None:
        self._function, self._source = function, source
        self.classifier, self.metric = classifier, metric
        self.identity = classifier, metric
        self._shape: tuple[int, ...] | None = None

    def score(self, setting: Setting, seed: int, fold: int, folder: Path) -> dict[str, Any]:
        given = self._function(self.downscaler(setting, folder), seed)
        try:
            is_tensor = isinstance(given, torch.Tensor)
            scores = np.asarray(given.tolist() if is_tensor else given, np.float64)
        except TypeError, ValueError:
            scores = np.array(np.nan)
        if scores.ndim > 1 or scores.size == 0 or not ((scores >= 0) & (scores <= 1)).all():
            raise ValueError(
                "score must return a number from 0 to 1 for each test sample, or one for them "
                f"all, but gave {given!r:.80} for {setting.title}"
            )
        if self._shape not in (None, scores.shape):
            raise ValueError(
                f"score gave the shape {scores.shape} for {setting.title}, and {self._shape} "
                "before; score the same test samples each time, even those left with no events"
            )
        self._shape = scores.shape
        return {"scores": scores.tolist()}

    def downscaler(self, setting: Setting, folder: Path) -> Downscaler:
        return self._source.calibrated(setting)
