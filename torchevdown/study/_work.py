"""A study's runs, measurements and timings."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from torchevdown import __version__
from torchevdown._arguments import number, whole_number
from torchevdown._atomic import replacing
from torchevdown._downscalers import Downscaler
from torchevdown.presets import build_downscaler
from torchevdown.study import measures
from torchevdown.study._camera import camera_correlation
from torchevdown.study._plan import Setting, plan
from torchevdown.study._scorers import Scorer
from torchevdown.study._source import Source
from torchevdown.study._tasks import Task
from torchevdown.training._folders import STUDY_MARKER, refuse_foreign_files, write_marker
from torchevdown.training._settings import short_hash

_TUNED = "downscaler.pt"
_TIMED_EVENTS = 500_000
_OUTPUTS = "report.html", "results.csv", "results.json", "figures", "report.lock"


class Study:
    """Without a `scorer` it measures no accuracy."""

    def __init__(self, config: dict[str, Any], source: Source, scorer: Scorer | None) -> None:
        self.config, self.source, self.scorer = config, source, scorer
        self.folder = Path(str(config["folder"])).expanduser()
        self.tolerance = number("tolerance", config["tolerance"], 0, 1)
        self.settings = plan(config, source.sensor_size, scorer is not None)
        self._scenes = whole_number("camera_scenes", config["camera_scenes"], 0, 100)
        self._identity = __version__, source.fingerprint, source.sensor_size
        marker = self.folder / STUDY_MARKER
        refuse_foreign_files(marker, _OUTPUTS, _holds_measures)
        write_marker(marker)

    def runs(self, setting: Setting) -> list[Task]:
        """By seed, then by fold."""
        if self.scorer is None or not setting.is_trained:
            return []
        scorer = self.scorer
        return [
            Task(
                f"Scoring {setting.title}, seed {seed}" + f", fold {fold}" * (scorer.folds > 1),
                self._folder_for("runs", setting, seed, fold, scorer.identity),
                partial(scorer.score, setting, seed, fold),
            )
            for seed in setting.seeds
            for fold in range(scorer.folds)
        ]

    def measurement(self, setting: Setting) -> Task:
        first_run = [task.folder.name for task in self.runs(setting)[:1]]
        folder = self._folder_for("measures", setting, first_run, self._scenes)
        return Task(f"Measuring {setting.title}", folder, partial(self._measure, setting))

    def timing(self, setting: Setting) -> Task:
        folder = self.measurement(setting).folder / "timing"
        return Task(f"Timing {setting.title}", folder, partial(self._time, setting))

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
        for setting in self.settings:
            measured = self.measurement(setting).read()
            if measured and "unreachable" not in measured and not setting.in_weight_sweep:
                task = self.timing(setting)
                if again:
                    task.forget()
                task.finish()

    def _folder_for(self, kind: str, setting: Setting, *parts: Any) -> Path:
        given = {name: value for name, value in setting.config.items() if value is not None}
        return self.folder / kind / short_hash(self._identity, given, *parts)

    def _measure(self, setting: Setting, folder: Path) -> dict[str, Any]:
        if self.scorer and setting.is_trained:
            first = self.runs(setting)[0]
            first.finish()
            if "unreachable" in (outcome := first.read() or {}):
                return outcome
            downscaler = self.scorer.downscaler(setting, first.folder)
        else:
            downscaler = self.source.calibrated(setting)
        with replacing(folder / _TUNED) as unfinished:
            torch.save(downscaler.state_dict(), unfinished)
        closeness = camera_correlation(downscaler, setting.config, self._scenes)
        return _physical(downscaler, self.source.samples) | {"camera_correlation": closeness}

    def _time(self, setting: Setting, _: Path) -> dict[str, Any]:
        samples, downscaler = self.source.samples, self.downscaler(setting)
        enough = np.cumsum([len(events) for events in samples]).searchsorted(_TIMED_EVENTS) + 1
        downscaler.threads = 1
        return {"run_time": measures.run_time(downscaler, samples[:enough])}


def _holds_measures(folder: Path) -> bool:
    return any(folder.glob(f"measures/*/{_TUNED}"))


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
        "emptied": sum(len(small) == 0 for small in outputs) / len(outputs),
        "density": density,
        "density_deviation": deviation,
        "synaptic_operations": None if None in operations else float(np.mean(operations)),
    }
