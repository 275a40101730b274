"""Each method on unusual inputs and through each interface: `python -m benchmarks.interfaces`.

A figure is the time an event takes, over that in the method's usual job: whole gesture clips as
arrays, at factor 4, on one core.
"""

import contextlib
import io
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import hydra
import numpy as np
import torch

from benchmarks import inputs
from benchmarks.downscalers import push_all, run_all
from benchmarks.inputs import GESTURE_SIZE
from benchmarks.timing import best_times, print_machine, print_table
from torchevdown import Events, ToFrames, cli, presets
from torchevdown.io import write
from torchevdown.study import measures

# `none` and `luminance_constant` run the code of `funnel` and `event_count`.
METHODS = sorted({*presets.method_names()} - {"none", "luminance_constant", "tonic_integrator"})
ROUNDS = 5
CHUNK = 10_000

Clips = Sequence[np.ndarray]
Job = tuple[Callable[[], object], int]


def build(name: str, **changes: Any) -> Any:
    return presets.build_downscaler(presets.method_settings(name) | changes, GESTURE_SIZE)


def calls(down: Any, samples: Sequence[Any]) -> Job:
    return partial(run_all, down, samples), sum(map(len, samples))


def flicker() -> np.ndarray:
    """A second of mains light, at 100 Hz, on a quarter of the sensor."""
    events = inputs.noise(1_000_000, (64, 64), 1_000_000)
    events["p"] = events["t"] % 10_000 < 5000
    return events


def joined(clips: Clips, count: int) -> np.ndarray:
    parts = [clips[index % len(clips)].copy() for index in range(count)]
    for index, part in enumerate(parts):
        part["t"] += index * 1_500_000
    return np.concatenate(parts)


def unusual_inputs(clips: Clips) -> dict[str, Callable[[str], Job]]:
    samples = {
        "500 events": [clip[start : start + 500] for clip in clips for start in (0, 9000, 50_000)],
        "int64": [clip.astype([(name, "i8") for name in "xytp"]) for clip in clips],
        "flicker": [flicker()],
        "sparse hour": [inputs.noise(500_000, GESTURE_SIZE, 3_600_000_000)],
        "10x": [joined(clips, 10)],
        "100x": [joined(clips, 100)],
    }
    geometries = {f"factor {factor}": {"factor": factor} for factor in (2, 3, 16)}
    geometries["to 50x30"] = {"target_size": (50, 30)}
    return {
        **{k: lambda name, g=g: calls(build(name, **g), clips) for k, g in geometries.items()},
        **{k: lambda name, s=s: calls(build(name), s) for k, s in samples.items()},
    }


def training_data(down: Any, clips: Clips, folder: Path) -> Callable[[], object]:
    """From tonic's files to batches of spikes, with nothing kept in memory."""
    from tests.training.runs import save_gesture
    from torchevdown.slayer import NMNISTNetwork
    from torchevdown.training import Classifier
    from torchevdown.training._data_module import EventData
    from torchevdown.training._settings import plain
    from torchevdown.training._splits import Splits

    for label, clip in enumerate(clips):
        save_gesture(folder, "Test", 1, label, clip)
    with hydra.initialize_config_dir(str(presets.CONFIGS), version_base="1.3"):
        config = hydra.compose("train", ["data=dvs_gesture", f"data.root={folder}"])
    splits = Splits(plain(config)["data"] | {"memory_gb": 0})
    network = NMNISTNetwork(down.output_size, hidden=1, steps=splits.store.steps)
    data = EventData(splits, Classifier(down, network, [], {}), 0)
    return partial(list, data.test_dataloader())


def command(*words: object) -> None:
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        if cli.main([str(word) for word in words]):
            raise RuntimeError(f"torchevdown {words} failed")


def interfaces(clips: Clips, folder: Path) -> dict[str, Callable[[str], Job | None]]:
    count, long = sum(map(len, clips)), joined(clips, 30)
    tensors = [Events.from_numpy(clip) for clip in clips]
    chunks = [long[start : start + CHUNK] for start in range(0, 1_000_000, CHUNK)]
    write(folder / "in.raw", long, GESTURE_SIZE)

    def stream(name: str) -> Job | None:
        down = build(name)
        is_offline = getattr(down, "mode", None) == "offline"
        return None if is_offline else (partial(push_all, down, chunks), CHUNK * len(chunks))

    def frames(name: str) -> Job:
        down = build(name)
        to_frames = ToFrames(down.output_size, time_window=50_000, steps=30)
        return calls(torch.nn.Sequential(down, to_frames), clips)

    def loader(name: str) -> Job:
        data: Any = clips
        batches = torch.utils.data.DataLoader(data, batch_size=None, collate_fn=build(name))
        return partial(list, batches), count

    def command_line(name: str) -> Job:
        untuned = ["--set=keep=null"] if presets.method_settings(name).get("keep") else []
        paths = folder / "in.raw", folder / "out.raw"
        return partial(command, "downscale", *paths, "--force", f"--method={name}", *untuned), len(
            long
        )

    def study(name: str) -> Job:
        down = build(name)
        return calls(lambda clip: measures.temporal_density(down(clip), down.output_size), clips)

    return {
        "tensors": lambda name: calls(build(name), tensors),
        "stream": stream,
        "frames": frames,
        "DataLoader": loader,
        "command line": command_line,
        "training data": lambda name: (training_data(build(name), clips, folder), count),
        "study measures": study,
    }


def table(title: str, clips: Clips, cases: dict[str, Any]) -> None:
    rows = []
    for name in METHODS:
        jobs = {"usual": calls(build(name), clips)} | {k: case(name) for k, case in cases.items()}
        times = best_times({k: job[0] for k, job in jobs.items() if job}, ROUNDS)
        each = {k: seconds / jobs[k][1] for k, seconds in times.items()}
        ratios = (f"{each[k] / each['usual']:.1f}" if k in each else "" for k in cases)
        rows.append([f"`{name}`", f"{each['usual'] * 1e9:.1f}", *ratios])
    print_table(title, ("method", "usual (ns)", *cases), rows)


def main() -> None:
    print_machine()
    torch.set_num_threads(1)
    clips = inputs.gestures()
    table("Unusual inputs: time an event, over the usual", clips, unusual_inputs(clips))
    with tempfile.TemporaryDirectory() as folder:
        table("Interfaces: time an event, over the usual", clips, interfaces(clips, Path(folder)))


if __name__ == "__main__":
    main()
