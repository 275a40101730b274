"""The GPU tests, the downscalers that run there, and a training step: python -m benchmarks.gpu

norse gets the same layers, weights, loss and optimiser. Ours starts from events on the host, and
norse from frames that are already on the device. Without TORCHEVDOWN_DATA, events are random.
"""

import argparse
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

from benchmarks import inputs
from benchmarks.slayer import PeerNetwork, norse_neurons, time_first_frames, training_step, workload
from benchmarks.timing import best_times, print_machine, print_table
from tests.recordings import DATA
from tests.slayer.samples import random_batch
from torchevdown import EventCount, Events, Funnel
from torchevdown.io import read
from torchevdown.slayer import GestureNetwork, Network, SpikeBatch, scale_to_data
from torchevdown.slayer import _fused as fused

GOAL = 10  # times norse's speed


def tests_pass(device: torch.device) -> bool:
    command = [sys.executable, "-m", "pytest", "-q", "tests/gpu"]
    environment = os.environ | {"TORCHEVDOWN_TEST_DEVICE": str(device)}
    return not subprocess.run(command, cwd=Path(__file__).parents[1], env=environment).returncode


def gesture_workload(batch: int, steps: int) -> tuple[Network, SpikeBatch, Tensor]:
    if DATA.is_dir():
        return workload("gesture", batch, steps)
    network = GestureNetwork(steps=steps)
    spikes = random_batch(network.sensor_size, steps, batch, density=0.002)
    scale_to_data(network, spikes)
    return network, spikes, torch.arange(batch) % network.classes


def measure(step: Callable[[], object], device: torch.device, repeats: int) -> tuple[float, str]:
    """The fastest step's seconds, and the device's peak memory."""
    is_cuda = device.type == "cuda"

    def finished_step() -> None:
        step()
        if is_cuda:
            torch.cuda.synchronize(device)

    finished_step()  # compiles and warms up
    if is_cuda:
        torch.cuda.reset_peak_memory_stats(device)
    seconds = best_times({"step": finished_step}, repeats)["step"]
    return seconds, f"{torch.cuda.max_memory_allocated(device) / 1e9:.2f}" if is_cuda else "-"


def report_speed(device: torch.device, batch: int, steps: int, repeats: int) -> float:
    """Prints the table, and returns how many times faster than norse's our step is."""
    network, spikes, labels = gesture_workload(batch, steps)
    peer, labels = PeerNetwork(network, norse_neurons), labels.to(device)

    def loss(counts: Tensor) -> Tensor:
        return network.loss(counts, labels)

    # One after the other, so that norse's frames do not count in our peak.
    step = training_step(network.to(device), loss)
    results = {"torchevdown": measure(lambda: step(spikes.to(device)), device, repeats)}
    peer_step, frames = training_step(peer.to(device), loss), time_first_frames(spikes.to(device))
    results["norse"] = measure(lambda: peer_step(frames), device, repeats)
    theirs = results["norse"][0]
    print_table(
        f"A gesture training step on {device}: batch {batch}, {steps} steps, "
        f"{'recorded' if DATA.is_dir() else 'random'} events",
        ["library", "seconds", "speed, times norse's", "peak GB on the GPU"],
        [(name, f"{s:.4f}", f"{theirs / s:.1f}", peak) for name, (s, peak) in results.items()],
    )
    return theirs / results["torchevdown"][0]


def report_downscalers(device: torch.device, repeats: int) -> None:
    """Events that start and end on the device, beside a trip through the CPU's loops."""
    size, counts = inputs.HD_SIZE, (500, 150_000, 4_000_000, 40_000_000)
    if DATA.is_dir():
        array = inputs.repeated(read(DATA / "formats" / "driving_evt3.raw").events, counts[-1])
    else:
        array = inputs.noise(counts[-1], size, 10_000_000)

    def cell(down: Funnel | EventCount, events: Events) -> str:
        there = measure(lambda: down(events), device, 4 * repeats)[0]
        trip = measure(lambda: down(events.to("cpu")).to(device), device, repeats)[0]
        return f"{there * 1e3:.2f} ({trip / there:.2f})"

    events = Events.from_numpy(array).to(device)
    downs = Funnel(size, 4), Funnel(size, 4, merge=False), EventCount(size, 4)
    print_table(
        f"A call on {device} at 1280x720: milliseconds (times the speed of a trip through the CPU)",
        ["method", *(f"{count:,} events" for count in counts)],
        [[down, *(cell(down, events[:count]) for count in counts)] for down in downs],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", type=torch.device, default="cuda", help="cpu rehearses")
    parser.add_argument("--batch", type=int, default=4)
    parser.add_argument("--steps", type=int, default=1450)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--skip-tests", action="store_true")
    options = parser.parse_args()
    device, is_cuda = options.device, options.device.type == "cuda"
    if is_cuda and not torch.cuda.is_available():
        sys.exit(f"torch {torch.__version__} finds no CUDA GPU, so nothing was checked or timed.")
    passed = options.skip_tests or tests_pass(device)
    print_machine()
    if is_cuda:
        neurons = "fused kernels" if fused.runs_on(device) else "a loop over time"
        print(f"{torch.cuda.get_device_name(device)}, torch {torch.__version__}, {neurons}")
        report_downscalers(device, options.repeats)
    torch.manual_seed(0)
    speedup = report_speed(device, options.batch, options.steps, options.repeats)
    print(f"\nTests: {'not run' if options.skip_tests else 'passed' if passed else 'FAILED'}.")
    if is_cuda:
        print(f"At least {GOAL} times norse's speed: {'yes' if speedup >= GOAL else 'NO'}.")
    else:
        print("This was a rehearsal: it says nothing about a GPU.")
    sys.exit(not passed or (is_cuda and speedup < GOAL))


if __name__ == "__main__":
    main()
