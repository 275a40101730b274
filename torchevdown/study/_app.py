"""`torchevdown study`."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from omegaconf import DictConfig

from torchevdown._arguments import one_of, whole_number
from torchevdown.training._app import launch

if TYPE_CHECKING:
    from torchevdown.study._work import Study


def open_study(config: DictConfig) -> Study:
    from torchevdown.study._scorers import TrainingScorer
    from torchevdown.study._source import of_data_set, of_recordings
    from torchevdown.study._work import Study
    from torchevdown.training._settings import plain, refuse_unknown
    from torchevdown.training._splits import Splits

    settings = plain(config)
    refuse_unknown(settings, "study")
    count = whole_number("samples", settings["samples"], 1, 10**6)
    if settings["recordings"] is not None:
        if "_target_" in settings["model"]:
            raise ValueError("recordings= has no labels to train a model on; use data=folder")
        return Study(settings, of_recordings(settings, count), None)
    splits = Splits(settings["data"] | {"fold": 0})
    scorer = TrainingScorer(settings, splits.store, Path(str(settings["folder"])).expanduser())
    return Study(settings, of_data_set(splits, count), scorer)


def run_study(config: DictConfig) -> None:
    """Do what is left of a study, or this worker's share of it, and write the report."""
    import torch
    from filelock import FileLock, Timeout

    from torchevdown.study._report import write_report

    stage = one_of("stage", config.stage, ("all", "timing", "report"))
    if config.threads is not None or config.worker is not None:
        torch.set_num_threads(whole_number("threads", config.threads or 1, 1, 4096))
    study = open_study(config)
    for note in study.source.notes:
        print(note)
    if stage == "all":
        study.work()
    # No run is left by now, and the other workers leave, so none disturbs the timing.
    with suppress(Timeout), FileLock(study.folder / "report.lock", timeout=0):
        if stage != "report":
            study.time(again=stage == "timing")
        lines = write_report(study).recommendation
        print("", *lines, f"Report: {study.folder / 'report.html'}", sep="\n")


def main() -> None:
    launch(run_study, "study")
