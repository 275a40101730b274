"""What a run leaves and prints."""

import csv
import json
from pathlib import Path
from typing import Any

from torchevdown.atomic import replacing, write_text
from torchevdown.training._module import FineTuning, accuracy
from torchevdown.training._splits import Splits

FORMAT_VERSION = 1


def result_of(module: FineTuning, splits: Splits, seed: int) -> dict[str, Any]:
    outcomes, downscaler = module.test_outcomes, module.classifier.downscaler
    events_in = sum(outcome.events_in for outcome in outcomes)
    events_out = sum(outcome.events_out for outcome in outcomes)
    has_trained = bool(module.history)
    return {
        "format_version": FORMAT_VERSION,
        "test_accuracy": accuracy(outcomes),
        "events_kept": events_out / max(events_in, 1),
        "events_per_sample": events_out / len(outcomes),
        "validation_accuracy": module.history[-1].get("validation_accuracy")
        if has_trained
        else None,
        "data": splits.name,
        "simulated": splits.is_simulated,
        "subset": splits.is_subset,
        "training_samples": len(splits.training) if has_trained else 0,
        "validation_samples": len(splits.validation) if has_trained else 0,
        "test_samples": len(outcomes),
        "downscaler": repr(downscaler),
        "output_size": downscaler.output_size,
        "epochs": len(module.history),
        "seed": seed,
        "labels": [outcome.label for outcome in outcomes],
        "predictions": [outcome.prediction for outcome in outcomes],
    }


def summary(result: dict[str, Any], folder: Path) -> str:
    marks = "".join(f" ({mark})" for mark in ("simulated", "subset") if result[mark])
    counts = (
        f"{result[f'{split}_samples']} {split}" for split in ("training", "validation", "test")
    )
    rows = {
        "data": result["data"] + marks,
        "samples": ", ".join(counts),
        "downscaler": result["downscaler"],
        "events kept": f"{result['events_kept']:.1%} ({result['events_per_sample']:,.0f} a sample)",
        "test accuracy": f"{result['test_accuracy']:.1%}",
        "files": folder,
    }
    return "\n".join(f"{name:15}{value}" for name, value in rows.items())


def write_all(
    folder: Path, result: dict[str, Any], module: FineTuning, splits: Splits, pictures: bool
) -> None:
    title = splits.name + " (simulated)" * splits.is_simulated
    if module.history:
        with replacing(folder / "curves.csv") as partial, partial.open("w", newline="") as file:
            writer = csv.DictWriter(file, list(module.history[0]))
            writer.writeheader()
            writer.writerows(module.history)
        if pictures:
            _draw_curves(module.history, title, folder / "curves.png")
    if pictures:
        from torchevdown.pictures import compare

        downscaler = module.classifier.downscaler
        methods = {type(downscaler).__name__: downscaler}
        figure = compare(splits.events(splits.test[0]), splits.sensor_size, methods)
        figure.suptitle(title)
        figure.savefig(folder / "before-after.png")
    # Last, so that it marks a finished run.
    write_text(folder / "result.json", json.dumps(result) + "\n")


def _draw_curves(history: list[dict[str, float]], title: str, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((8, 3.2), layout="constrained")
    figure.suptitle(title)
    epochs = [row["epoch"] for row in history]
    for axes, measure in zip(figure.subplots(1, 2), ("loss", "accuracy"), strict=True):
        for split in ("training", "validation"):
            if (name := f"{split}_{measure}") in history[0]:
                axes.plot(epochs, [row[name] for row in history], marker=".", label=split)
        axes.set(xlabel="epoch of fine-tuning", ylabel=measure)
        axes.locator_params(axis="x", integer=True)
        axes.legend()
    figure.savefig(path)
