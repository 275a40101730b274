"""Every downscaler beside tonic's, at factor 4: `python -m benchmarks.downscalers`."""

import subprocess
import sys
import tracemalloc
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import tonic
import torch

from benchmarks import inputs
from benchmarks.inputs import GESTURE_SIZE, HD_SIZE
from benchmarks.timing import best_times, print_machine, print_table
from tests import recordings
from torchevdown import (
    CoarseTime,
    DensitySample,
    EventCount,
    EveryKth,
    Funnel,
    LIFPool,
    LogLuminance,
    RandomSample,
    RateLimit,
)

YARDSTICK, INTEGRATOR = "tonic `Downsample`", "tonic `EventDownsampling`, integrator"
LIVE = partial(LogLuminance, mode="extrapolate")
# Each method, and the least multiple of the yardstick that it aims for.
METHODS: dict[str, tuple[Callable[..., Any], float | None]] = {
    "`Funnel`": (Funnel, 4.5),
    "`Funnel(merge=False)`": (partial(Funnel, merge=False), 8),
    "`EventCount`": (EventCount, 3),
    "`LIFPool(dt=1000)`": (partial(LIFPool, dt=1000), 1),
    "`LIFPool`": (LIFPool, 0.6),
    "`LIFPool(mutual=False)`": (partial(LIFPool, mutual=False), None),
    '`LIFPool(synapse="current")`': (partial(LIFPool, synapse="current"), None),
    "`LogLuminance`, linear": (LogLuminance, 0.6),
    "`LogLuminance`, cubic": (partial(LogLuminance, interpolation="cubic"), 0.3),
    "`LogLuminance`, linear, extrapolating": (LIVE, 0.3),
    "`LogLuminance`, cubic, extrapolating": (partial(LIVE, interpolation="cubic"), 0.15),
}
# The same for the samplers, which run at full resolution.
SAMPLERS: dict[str, tuple[Callable[..., Any], float | None]] = {
    "`CoarseTime`": (CoarseTime, 1),
    "`EveryKth`": (EveryKth, 1),
    "`RandomSample`": (RandomSample, 1),
    "`DensitySample`": (DensitySample, 0.25),
}


def ours(size: Sequence[int]) -> dict[str, Any]:
    methods = {name: method(size, 4) for name, (method, _) in METHODS.items()}
    return methods | {name: sampler(size) for name, (sampler, _) in SAMPLERS.items()}


def run_all(transform: Any, samples: Sequence[np.ndarray]) -> None:
    for sample in samples:
        transform(sample)


def seconds(transforms: dict[str, Any], samples: Sequence[np.ndarray], rounds: int) -> dict:
    return best_times({n: partial(run_all, t, samples) for n, t in transforms.items()}, rounds)


def throughput(clips: list[np.ndarray], hd: np.ndarray) -> None:
    yardstick = tonic.transforms.Downsample(spatial_factor=0.25)
    rates = []
    for size, samples, rounds in ((GESTURE_SIZE, clips, 30), (HD_SIZE, [hd], 5)):
        integrator = tonic.transforms.EventDownsampling(
            size, (size[0] // 4, size[1] // 4), "integrator", dt=1, noise_threshold=16
        )
        times = seconds({YARDSTICK: yardstick, **ours(size)}, samples, rounds)
        times |= seconds({INTEGRATOR: integrator}, samples, 1)
        rates.append({name: sum(map(len, samples)) / time / 1e6 for name, time in times.items()})
    torch.set_num_threads(2)
    two_cores = seconds(ours(HD_SIZE), [hd], 5)
    torch.set_num_threads(1)
    rows = [
        [
            name,
            (METHODS | SAMPLERS).get(name, (None, None))[1] or "",
            *(f"{rate[name] / rate[YARDSTICK]:.2f} ({rate[name]:.0f})" for rate in rates),
            f"{times[name] / two_cores[name]:.2f}" if name in two_cores else "",
        ]
        for name in times
    ]
    header = "method", "aim", "gesture clips", "1280x720", "gain from a second core"
    print_table("Times `Downsample`'s speed on one core (million events/s)", header, rows)


def fovea_and_limit(clips: list[np.ndarray], hd: np.ndarray) -> None:
    rows = []
    for name, (method, _) in METHODS.items():
        row = [name]
        for size, samples, rounds in ((GESTURE_SIZE, clips, 10), (HD_SIZE, [hd], 3)):
            plain, (width, height) = method(size, 4), size[:2]
            fovea = width * 7 // 16, height * 7 // 16, width // 8, height // 8
            duration = sum(int(sample["t"][-1] - sample["t"][0]) for sample in samples) / 1e6
            rate = sum(len(plain(sample)) for sample in samples) / duration
            forms = {
                "plain": plain,
                "foveated": method(size, 4, fovea=fovea),
                "limited": RateLimit(plain, max(rate / 4, 100)),
            }
            times = seconds(forms, samples, rounds)
            row += [f"{times[form] / times['plain']:.2f}" for form in ("foveated", "limited")]
        rows.append(row)
    header = "method", "gestures, fovea", "gestures, limit", "1280x720, fovea", "1280x720, limit"
    title = "Run time over the plain method's: a fovea an eighth as wide, a quarter of the rate"
    print_table(title, header, rows)


def push_all(down: Any, chunks: Sequence[np.ndarray]) -> None:
    stream = down.stream()
    for chunk in chunks:
        stream.push(chunk)


def live_streams(hd: np.ndarray) -> None:
    starts = hd["t"][0] + 1000 * np.arange(1, 201)
    chunks = np.split(hd, hd["t"].searchsorted(starts))[:-1]
    downs = {n: d for n, d in ours(HD_SIZE).items() if getattr(d, "mode", None) != "offline"}
    downs["`RateLimit(LIFPool, 50_000)`"] = RateLimit(downs["`LIFPool`"], 50_000)
    times = best_times({name: partial(push_all, down, chunks) for name, down in downs.items()}, 5)
    rows = [[name, f"{time / len(chunks) * 1e6:.0f}"] for name, time in times.items()]
    title = f"A 1280x720 stream in 1 ms chunks of {sum(map(len, chunks)) // len(chunks)} events"
    print_table(title, ("method", "microseconds a chunk"), rows)


def peak_bytes(transform: Any, events: np.ndarray) -> int:
    tracemalloc.start()
    output = transform(events)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak - output.nbytes


def other_costs(clips: list[np.ndarray], hd: np.ndarray) -> None:
    digit = recordings.digits("Test")[0][0]
    yardstick = {YARDSTICK: tonic.transforms.Downsample(spatial_factor=0.25)}
    whole_digit = seconds(yardstick, [digit] * 100, 20)[YARDSTICK] / 100
    tiny = seconds(ours((34, 34)), [digit[2000:2010]] * 100, 20)
    noise = seconds(ours(HD_SIZE), [inputs.noise(1_000_000, HD_SIZE, 10_000_000)], 3)
    joined = []
    for gap in (0, 3_600_000_000):
        later = clips[1].copy()
        later["t"] += clips[0]["t"][-1] + gap
        joined.append(seconds(ours(GESTURE_SIZE), [np.append(clips[0], later)], 10))
    rows = [
        [
            name,
            f"{tiny[name] / 100 / whole_digit:.2f}",
            f"{10 / noise[name]:.0f}",
            f"{joined[1][name] / joined[0][name]:.2f}",
            f"{peak_bytes(down, hd) / hd.nbytes:.2f}",
        ]
        for name, down in ours(HD_SIZE).items()
    ]
    header = (
        "method",
        f"ten events, over `Downsample` on a digit ({whole_digit * 1e6:.0f} us)",
        "1280x720 noise, times real time",
        "with an hour's gap, over without",
        "peak memory less output, over input",
    )
    print_table("Other costs, on one core", header, rows)


START_UP = """
import time, numpy, torch
start = time.perf_counter()
import torchevdown
events = numpy.zeros(99, [("x", "i2"), ("y", "i2"), ("t", "i8"), ("p", "?")])
events["t"] = range(99)
torchevdown.{}((34, 34), 4)(events)
print(time.perf_counter() - start)
"""


def start_up() -> None:
    def added(name: str) -> float:
        return float(subprocess.check_output([sys.executable, "-c", START_UP.format(name)]))

    names = "Funnel", "EventCount", "LogLuminance", "LIFPool"
    rows = [[f"`{name}`", f"{min(added(name) for _ in range(3)):.2f}"] for name in names]
    print_table("The import and a first call, after `import torch`", ("method", "seconds"), rows)


def main() -> None:
    print_machine()
    torch.set_num_threads(1)
    clips, hd = inputs.gestures(), inputs.tiled_gestures()
    throughput(clips, hd)
    fovea_and_limit(clips, hd)
    live_streams(hd)
    other_costs(clips, hd)
    start_up()


if __name__ == "__main__":
    main()
