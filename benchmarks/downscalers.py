"""Every downscaler beside tonic's: `python -m benchmarks.downscalers [PART ...]`."""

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
    AdaptivePool,
    CoarseTime,
    DensitySample,
    EventCount,
    EveryKth,
    Funnel,
    HotPixelFilter,
    LIFPool,
    LogLuminance,
    RandomSample,
    RateLimit,
)

YARDSTICK, INTEGRATOR = "tonic `Downsample`", "tonic `EventDownsampling`, integrator"
LIVE = partial(LogLuminance, mode="extrapolate")
METHODS: dict[str, Callable[..., Any]] = {
    "`AdaptivePool`": AdaptivePool,
    '`AdaptivePool(inhibition="current")`': partial(AdaptivePool, inhibition="current"),
    "`Funnel`": Funnel,
    "`Funnel(merge=False)`": partial(Funnel, merge=False),
    "`EventCount`": EventCount,
    "`LIFPool(dt=1000)`": partial(LIFPool, dt=1000),
    "`LIFPool`": LIFPool,
    "`LIFPool(mutual=False)`": partial(LIFPool, mutual=False),
    "`LogLuminance`, linear": LogLuminance,
    "`LogLuminance`, cubic": partial(LogLuminance, interpolation="cubic"),
    "`LogLuminance`, linear, extrapolating": LIVE,
    "`LogLuminance`, cubic, extrapolating": partial(LIVE, interpolation="cubic"),
}
# These run at full resolution.
SAMPLERS = CoarseTime, EveryKth, RandomSample, DensitySample, HotPixelFilter


def ours(size: Sequence[int], factor: int = 4) -> dict[str, Any]:
    methods = {name: method(size, factor) for name, method in METHODS.items()}
    return methods | {f"`{sampler.__name__}`": sampler(size) for sampler in SAMPLERS}


def run_all(transform: Any, samples: Sequence[np.ndarray]) -> None:
    for sample in samples:
        transform(sample)


def seconds(transforms: dict[str, Any], samples: Sequence[np.ndarray], rounds: int) -> dict:
    return best_times({n: partial(run_all, t, samples) for n, t in transforms.items()}, rounds)


def throughput(recordings: dict[str, Any], factor: int) -> None:
    yardstick = tonic.transforms.Downsample(spatial_factor=1 / factor)
    rates = []
    for size, samples in recordings.values():
        count = sum(map(len, samples))
        downs = {n: d for n, d in ours(size, factor).items() if factor == 4 or n in METHODS}
        times = seconds({YARDSTICK: yardstick, **downs}, samples, max(3, 15_000_000 // count))
        rates.append({name: count / time / 1e6 for name, time in times.items()})
    rows = [
        [name, *(f"{rate[name] / rate[YARDSTICK]:.2f} ({rate[name]:.0f})" for rate in rates)]
        for name in times
    ]
    title = f"Factor {factor}: times `Downsample`'s speed on one core (million events/s)"
    print_table(title, ("method", *recordings), rows)


def integrator(clips: list[np.ndarray]) -> None:
    """tonic's own way to reduce events."""
    theirs = tonic.transforms.EventDownsampling(
        GESTURE_SIZE, (32, 32), "integrator", dt=1, noise_threshold=16
    )
    times = seconds({INTEGRATOR: theirs, **ours(GESTURE_SIZE)}, clips, 2)
    rows = [[name, f"{times[INTEGRATOR] / time:.0f}"] for name, time in times.items()]
    print_table("Times the speed of tonic's integrator, on gestures", ("method", "ratio"), rows)


def second_core(hd: np.ndarray) -> None:
    one = seconds(ours(HD_SIZE), [hd], 3)
    torch.set_num_threads(2)
    two = seconds(ours(HD_SIZE), [hd], 3)
    torch.set_num_threads(1)
    rows = [[name, f"{one[name] / two[name]:.2f}"] for name in one]
    print_table("The gain from a second core, at 1280x720", ("method", "ratio"), rows)


def short_calls(clips: list[np.ndarray]) -> None:
    pieces = [clip[start : start + 500] for clip in clips for start in range(0, 60_000, 2000)]
    yardstick = {YARDSTICK: tonic.transforms.Downsample(spatial_factor=0.25)}
    times = seconds(yardstick | ours(GESTURE_SIZE), pieces, 20)
    rows = [
        [name, f"{time / len(pieces) * 1e6:.1f}", f"{times[YARDSTICK] / time:.2f}"]
        for name, time in times.items()
    ]
    print_table("A call on 500 events", ("method", "microseconds", "times `Downsample`"), rows)


def fovea_and_limit(clips: list[np.ndarray], hd: np.ndarray) -> None:
    rows = []
    for name, method in METHODS.items():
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
    downs = {n: d for n, d in ours(HD_SIZE).items() if getattr(d, "mode", None) != "offline"}
    downs["`RateLimit(AdaptivePool, 100_000)`"] = RateLimit(downs["`AdaptivePool`"], 100_000)
    columns = []
    for rate in (10, 50):
        events = hd[:4_000_000].copy()
        elapsed = events["t"] - events["t"][0]
        events["t"] = elapsed * (len(events) // rate) // (elapsed[-1] + 1)
        chunks = np.split(events, events["t"].searchsorted(np.arange(1000, events["t"][-1], 1000)))
        times = best_times({n: partial(push_all, down, chunks) for n, down in downs.items()}, 3)
        columns.append({name: len(chunks) / 1000 / time for name, time in times.items()})
    rows = [[name, *(f"{column[name]:.2f}" for column in columns)] for name in downs]
    title = "A 1280x720 stream in 1 ms packets, times real time"
    print_table(title, ("method", "10 million events/s", "50 million"), rows)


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

    names = "AdaptivePool", "Funnel", "EventCount", "LogLuminance", "LIFPool"
    rows = [[f"`{name}`", f"{min(added(name) for _ in range(3)):.2f}"] for name in names]
    print_table("The import and a first call, after `import torch`", ("method", "seconds"), rows)


def main() -> None:
    parts = {
        "factor4": lambda: throughput(real, 4),
        "factor2": lambda: throughput(real, 2),
        "short": lambda: short_calls(clips),
        "live": lambda: live_streams(hd),
        "integrator": lambda: integrator(clips),
        "cores": lambda: second_core(hd),
        "fovea": lambda: fovea_and_limit(clips, hd),
        "costs": lambda: other_costs(clips, hd),
        "start": start_up,
    }
    if unknown := set(sys.argv[1:]) - set(parts):
        sys.exit(f"there is no part {unknown.pop()}; choose from {', '.join(parts)}")
    print_machine()
    torch.set_num_threads(1)
    real = inputs.real_inputs()
    clips, (hd,) = real["gestures"][1], real["tiled 1280x720"][1]
    for name in sys.argv[1:] or parts:
        parts[name]()


if __name__ == "__main__":
    main()
