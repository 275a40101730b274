"""The share of a training epoch that goes to its data: `python -m benchmarks.training`."""

import tempfile
import time
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.profilers import SimpleProfiler

from benchmarks.timing import print_machine, print_table
from tests.recordings import DATA, gestures
from tests.training.runs import config_of, save_gesture
from torchevdown import presets
from torchevdown.slayer import load_published
from torchevdown.training._classifier import Classifier
from torchevdown.training._data_module import EventData
from torchevdown.training._fitting import fit
from torchevdown.training._module import TrainingModule
from torchevdown.training._settings import plain
from torchevdown.training._splits import Splits
from torchevdown.training._start import carried_network

EPOCHS = 8


def shares(data: str, root: Path, weights: str, folder: Path) -> list[str]:
    config = config_of(f"data={data}", f"data.root={root}", "data.validation_share=0")
    splits = Splits(plain(config)["data"])

    def classifier(name: str, network_of: Any) -> Classifier:
        settings = presets.method_settings(name)
        down = presets.build_downscaler(settings, splits.store.sensor_size)
        return Classifier(down, network_of(down), splits.store.classes, settings)

    source = classifier("none", lambda _: load_published(DATA / "slayer" / weights))
    small = classifier("lif_mutual", lambda down: carried_network(source, down, splits))
    for _ in range(2):  # The first loads the compiled loops.
        splits = Splits(plain(config)["data"])  # With no sample in memory yet.
        profiler = SimpleProfiler(folder, "profile")
        options = {"max_epochs": EPOCHS, "profiler": profiler, "enable_progress_bar": False}
        own = folder / str(time.monotonic_ns())
        fit(TrainingModule(small, 0.05), EventData(splits, small, 0), own, options)
    epochs = torch.tensor(profiler.recorded_durations["run_training_epoch"])
    waits = profiler.recorded_durations["[_TrainingEpochLoop].train_dataloader_next"]
    loading = torch.tensor(waits).view(EPOCHS, -1).sum(1)
    parts = slice(1), slice(1, None), slice(None)
    return [f"{loading[part].sum() / epochs[part].sum():.0%}" for part in parts]


def main() -> None:
    print_machine()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for label, clip in gestures().items():
            save_gesture(folder, "Test", 5, label, clip)
            for user in range(1, 5):
                save_gesture(folder, "Train", user, label, clip)
        rows = [
            ["N-MNIST", *shares("nmnist", DATA / "nmnist", "nmnist", folder)],
            ["gestures", *shares("dvs_gesture", folder, "gesture", folder)],
        ]
    header = "data", "first epoch", "later epochs", f"all {EPOCHS}"
    print_table("Loading and downscaling, as a share of the time (`lif_mutual`)", header, rows)


if __name__ == "__main__":
    main()
