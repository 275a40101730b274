"""What a run leaves and prints."""

import csv
import json
from pathlib import Path
from typing import Any

from torchevdown._atomic import replacing, write_text
from torchevdown.training._module import TrainingModule, accuracy
from torchevdown.training._splits import Splits
from torchevdown.training._start import frame_count, slayer_kind
from torchevdown.training._store import SampleStore

FORMAT_VERSION = 1


def describe_model(model: dict[str, Any], store: SampleStore) -> str:
    if "_target_" in model:
        return f"{model['_target_']} on {frame_count(model, store)} frames over {store.steps} ms"
    if model["pretrained"] is not None:
        return f"SLAYER from {model['pretrained']}, on {store.steps} ms"
    kind = slayer_kind(model, store)
    return f"SLAYER's {kind} network with {model['hidden']} hidden neurons, on {store.steps} ms"


def result_of(module: TrainingModule, splits: Splits, seed: int, model: str) -> dict[str, Any]:
    store = splits.store
    outcomes, downscaler = module.test_outcomes, module.classifier.downscaler
    events_in = sum(outcome.events_in for outcome in outcomes)
    events_out = sum(outcome.events_out for outcome in outcomes)
    has_trained = bool(module.history)
    return {
        "format_version": FORMAT_VERSION,
        "test_accuracy": accuracy(outcomes),
        "events_kept": events_out / max(events_in, 1),
        "events_per_sample": events_out / len(outcomes),
        "emptied_samples": sum(each.events_in > 0 == each.events_out for each in outcomes),
        "validation_accuracy": module.history[-1].get("validation_accuracy")
        if has_trained
        else None,
        "data": store.name,
        "simulated": store.is_simulated,
        "subset": store.is_subset,
        "training_samples": len(splits.training) if has_trained else 0,
        "validation_samples": len(splits.validation) if has_trained else 0,
        "test_samples": len(outcomes),
        "classifier": model,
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
        "classifier": result["classifier"],
        "downscaler": result["downscaler"],
        "events kept": f"{result['events_kept']:.1%} ({result['events_per_sample']:,.0f} a sample)",
        "emptied": f"{result['emptied_samples']} of {result['test_samples']} test samples",
        "test accuracy": f"{result['test_accuracy']:.1%}",
        "files": folder,
    }
    return "\n".join(f"{name:15}{value}" for name, value in rows.items())


def write_outputs(
    folder: Path, result: dict[str, Any], module: TrainingModule, splits: Splits, pictures: bool
) -> None:
    title = splits.store.title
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
        figure = compare(splits.store.events(splits.test[0]), splits.store.sensor_size, methods)
        _save(figure, title, folder / "before-after.png")
    # Last, so that it marks a finished run.
    write_text(folder / "result.json", json.dumps(result) + "\n")


def _draw_curves(history: list[dict[str, float]], title: str, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((8, 3.2), layout="constrained")
    epochs = [row["epoch"] for row in history]
    for axes, measure in zip(figure.subplots(1, 2), ("loss", "accuracy"), strict=True):
        for split in ("training", "validation"):
            if (name := f"{split}_{measure}") in history[0]:
                axes.plot(epochs, [row[name] for row in history], marker=".", label=split)
        axes.set(xlabel="epoch", ylabel=measure)
        axes.locator_params(axis="x", integer=True)
        axes.legend()
    _save(figure, title, path)


def _save(figure: Any, title: str, path: Path) -> None:
    figure.suptitle(title, parse_math=False)
    with replacing(path) as partial:
        figure.savefig(partial, format="png")
