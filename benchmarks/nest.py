"""`LIFPool` beside NEST at its best, one source a cell: `python -m benchmarks.nest`."""

import argparse
from functools import partial

import numpy as np
import torch

from benchmarks import inputs
from benchmarks.timing import best_times, print_machine, print_table
from tests.synthetic import share_matched
from torchevdown import LIFPool
from torchevdown.export import run_pynn, to_pynn
from torchevdown.export._script.simulators import load_simulator

TARGET = 1000
HEADER = (
    "dt", "`LIFPool`, ms", "NEST, s", "ratio", "NEST's run alone, s", "ratio",
    "spikes, ours / NEST's", "within one step",
)  # fmt: skip


def compare(clip: np.ndarray, dt: int, rounds: int) -> list[object]:
    down, sim = LIFPool(inputs.GESTURE_SIZE, 4, dt=dt), load_simulator("nest")
    ours, theirs = down(clip), run_pynn(down, clip)
    whole = best_times({"nest": partial(run_pynn, down, clip)}, rounds)["nest"]
    pool = run_alone = float("inf")
    for _ in range(rounds):
        pool = min(pool, best_times({"pool": partial(down, clip)}, 10)["pool"])
        layer = to_pynn(down, sim, clip, per_cell=True)
        run_alone = min(
            run_alone, best_times({"run": partial(sim.run, layer.duration_ms)}, 1)["run"]
        )
    return [
        dt, f"{pool * 1e3:.2f}", f"{whole:.2f}", f"{whole / pool:,.0f}x",
        f"{run_alone:.2f}", f"{run_alone / pool:,.0f}x",
        f"{len(ours):,} / {len(theirs):,}", f"{share_matched(theirs, ours, dt):.2%}",
    ]  # fmt: skip


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--milliseconds", type=int, default=1000, help="how much of the clip")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    print_machine()
    torch.set_num_threads(1)
    clip = inputs.gestures()[3]
    clip = clip[clip["t"] < 1000 * arguments.milliseconds]
    rows = [compare(clip, dt, arguments.rounds) for dt in (100, 1000)]
    title = f"{len(clip):,} events of a gesture at factor 4, on one thread (target: {TARGET}x)"
    print_table(title, HEADER, rows)


if __name__ == "__main__":
    main()
