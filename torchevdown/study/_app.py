"""`torchevdown study`."""

from contextlib import suppress

from omegaconf import DictConfig

from torchevdown.arguments import number, one_of, whole_number
from torchevdown.training._app import launch


def run_study(config: DictConfig) -> None:
    """Do what is left of a study, or this worker's share of it, and write the report."""
    import torch
    from filelock import FileLock, Timeout

    from torchevdown.study._report import write_report
    from torchevdown.study._work import Study

    stage = one_of("stage", config.stage, ("all", "timing", "report"))
    number("tolerance", config.tolerance, 0, 1)
    if config.threads is not None or config.worker is not None:
        torch.set_num_threads(whole_number("threads", config.threads or 1, 1, 4096))
    study = Study(config)
    if stage == "all":
        study.work()
    # No run is left by now, and the other workers leave, so none disturbs the timing.
    with suppress(Timeout), FileLock(study.folder / "report.lock", timeout=0):
        if stage != "report":
            study.time(again=stage == "timing")
        print("", *write_report(study), f"Report: {study.folder / 'report.html'}", sep="\n")


def main() -> None:
    launch(run_study, "study")
