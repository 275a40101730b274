"""A study's runs, measurements and timings. Each is done once, by whichever worker is first."""

import hashlib
import json
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from filelock import FileLock, Timeout
from omegaconf import DictConfig, OmegaConf

from torchevdown.arguments import whole_number
from torchevdown.atomic import write_text
from torchevdown.downscalers.base import Downscaler
from torchevdown.presets import build_downscaler
from torchevdown.study import measures
from torchevdown.study._camera import camera_correlation
from torchevdown.study._plan import Setting, as_list, plan
from torchevdown.study._source import open_source
from torchevdown.training._classifier import load_checkpoint
from torchevdown.training._run import run

_NO_EFFECT_ON_RESULTS = "root", "download", "num_workers", "memory_gb", "enable_progress_bar"
_TUNED = "downscaler.pt"
_TIMED_EVENTS = 500_000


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

    def finish(self, wait: bool = True) -> None:
        """Without `wait`, leave it to a worker that is already on it."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with suppress(Timeout), FileLock(self.folder / "lock", timeout=-1 if wait else 0):
            if self.path.exists():
                return
            print(self.title, flush=True)
            try:
                with warnings.catch_warnings():  # The report shows what was reached.
                    warnings.filterwarnings("ignore", "the event count steps over")
                    outcome = self.compute(self.folder)
            except ValueError as error:
                if not (str(error).startswith("keep=") and "out of range" in str(error)):
                    raise
                outcome = {"unreachable": str(error)}
            write_text(self.path, json.dumps(outcome) + "\n")


class Study:
    def __init__(self, config: DictConfig) -> None:
        self.config, self.folder = config, Path(config.folder).expanduser()
        self.source = open_source(config)
        self.settings = plan(config, self.source.sensor_size, self.source.has_labels)
        plain: Any = OmegaConf.to_container(config, resolve=True)
        seeds = as_list("seeds", plain["seeds"])
        self.seeds = sorted({whole_number("each seed", seed, 0, 2**32 - 1) for seed in seeds})
        if not self.seeds:
            raise ValueError("seeds must hold at least one seed")
        self.folds = config.data.folds or 1
        self._scenes = whole_number("camera_scenes", config.camera_scenes, 0, 100)
        self._training = {group: plain[group] for group in ("data", "model", "trainer")}
        self._identity = [version("torchevdown"), self.source.fingerprint, self.source.sensor_size]
        if pretrained := config.model.pretrained:
            path = Path(pretrained).expanduser()
            files = filter(Path.is_file, [path, *sorted(path.glob("*"))])
            self._identity.append([(each.name, each.stat().st_mtime_ns) for each in files])

    def runs(self, setting: Setting) -> list[Task]:
        """By seed, then by fold."""
        if not setting.is_trained:
            return []
        return [self._run(setting, seed, fold) for seed in self.seeds for fold in range(self.folds)]

    def measurement(self, setting: Setting) -> Task:
        first_run = [task.folder.name for task in self.runs(setting)[:1]]
        key = self._key(setting.config, first_run, len(self.source.samples), self._scenes)
        folder = self.folder / "measures" / key
        return Task(f"Measuring {_title(setting)}", folder, partial(self._measure, setting))

    def timing(self, setting: Setting) -> Task:
        folder = self.measurement(setting).folder / "timing"
        return Task(f"Timing {_title(setting)}", folder, partial(self._time, setting))

    def downscaler(self, setting: Setting) -> Downscaler:
        """As it was measured: calibrated or trained."""
        downscaler = build_downscaler(setting.config, self.source.sensor_size)
        tuned = torch.load(self.measurement(setting).folder / _TUNED, weights_only=True)
        downscaler.load_state_dict(tuned)
        return downscaler

    def work(self) -> None:
        """Returns when every run and measurement is finished, here or by another worker."""
        reference, *others = self.settings
        untrained = [setting for setting in others if not setting.is_trained]
        # Other runs wait for the full-resolution network, so a free worker measures meanwhile.
        tasks = [
            *self.runs(reference),
            *map(self.measurement, untrained),
            *(task for setting in others for task in self.runs(setting)),
            *map(self.measurement, self.settings),
        ]
        for wait in (False, True):
            for task in tasks:
                task.finish(wait)

    def time(self, again: bool) -> None:
        torch.set_num_threads(1)
        for setting in self.settings:
            measured = self.measurement(setting).read()
            if measured and "unreachable" not in measured and not setting.in_weight_sweep:
                task = self.timing(setting)
                if again:
                    task.path.unlink(missing_ok=True)
                task.finish()

    def _key(self, *parts: Any) -> str:
        text = json.dumps([self._identity, *parts], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    def _run(self, setting: Setting, seed: int, fold: int) -> Task:
        groups = {name: dict(group) for name, group in self._training.items()}
        groups["data"]["fold"] = fold
        shared = groups["model"].pop("pretrain_dir") or str(self.folder.resolve() / "networks")
        decisive = [
            {key: value for key, value in group.items() if key not in _NO_EFFECT_ON_RESULTS}
            for group in groups.values()
        ]
        folder = self.folder / "runs" / self._key(setting.config, seed, decisive)
        groups["model"]["pretrain_dir"] = shared
        groups["trainer"]["enable_progress_bar"] = False
        config = {**groups, "downscaler": setting.config, "seed": seed}
        title = f"Training on {_title(setting)}, seed {seed}, fold {fold}"
        return Task(title, folder, lambda own: run(OmegaConf.create(config), own, pictures=False))

    def _measure(self, setting: Setting, folder: Path) -> dict[str, Any]:
        samples = self.source.samples
        if setting.is_trained:
            first = self.runs(setting)[0]
            first.finish()
            if "unreachable" in (outcome := first.read() or {}):
                return outcome
            downscaler = load_checkpoint(first.folder).downscaler
        else:
            downscaler = build_downscaler(setting.config, self.source.sensor_size)
            if setting.budget is not None:
                downscaler.calibrate(samples, keep=setting.budget)
        torch.save(downscaler.state_dict(), folder / _TUNED)
        closeness = camera_correlation(downscaler, setting.config, self._scenes)
        return _physical(downscaler, samples) | {"camera_correlation": closeness}

    def _time(self, setting: Setting, _: Path) -> dict[str, Any]:
        samples = self.source.samples
        enough = np.cumsum([len(events) for events in samples]).searchsorted(_TIMED_EVENTS) + 1
        return {"run_time": measures.run_time(self.downscaler(setting), samples[:enough])}


def _physical(downscaler: Downscaler, samples: Sequence[np.ndarray]) -> dict[str, Any]:
    size = downscaler.grid.width, downscaler.grid.height
    outputs = [downscaler(events) for events in samples]
    densities = [
        measures.temporal_density(small, size, measures.span(events))
        for small, events in zip(outputs, samples, strict=True)
    ]
    density, deviation = np.mean(densities, axis=0).tolist()
    operations: Any = [measures.synaptic_operations(downscaler, events) for events in samples]
    count = measures.events_per_sample(outputs)
    return {
        "downscaler": repr(downscaler),
        "output_size": "{}x{}".format(*size),
        "events_per_sample": count,
        "events_kept": count / measures.events_per_sample(samples),
        "density": density,
        "density_deviation": deviation,
        "synaptic_operations": None if None in operations else float(np.mean(operations)),
    }


def _title(setting: Setting) -> str:
    parts = {"factor": setting.factor, "keep": setting.budget}
    if setting.in_weight_sweep:
        parts["weight"] = setting.config["weight"]
    return ", ".join([setting.label, *(f"{name} {v}" for name, v in parts.items() if v)])
