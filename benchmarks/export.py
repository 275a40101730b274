"""The figures in docs/export.md: `python -m benchmarks.export boards|nir`. None is a time."""

import argparse
from importlib.util import find_spec

import numpy as np

from benchmarks.timing import print_table
from tests.export.importers import run_graph
from tests.recordings import GESTURE_SIZE, gestures
from tests.synthetic import random_events, share_matched
from torchevdown import LIFPool
from torchevdown.export import map_to_board, to_nir

SENSORS = "240x180", "346x260", "640x480", "1280x720"


def boards(arguments: argparse.Namespace) -> None:
    rows = []
    for sensor in arguments.sensors:
        size = tuple(map(int, sensor.split("x")))
        down, events = LIFPool(size, arguments.factor, dt=1000), random_events(20_000, size, 20_000)
        for live in (False, True):
            report = map_to_board(down, events, "spinn5", live=live)
            if (mapping := report.mapping) is None:
                raise SystemExit(report)
            cores = " + ".join(map(str, mapping[:3]))
            rows.append([sensor, live, f"{report.neurons:,}", cores, mapping.chips])
    header = "sensor", "live", "neurons", "cores: source + neuron + system", "chips"
    print_table(f"A virtual SpiNN-5, at factor {arguments.factor}", header, rows)


def nir(_: argparse.Namespace) -> None:
    """The graph for sinabs is fitted to the first gesture, and all run on the other six."""
    sample, *others = gestures().values()
    clips = [events[events["t"] < 300_000] for events in others]
    rows = []
    for target in filter(find_spec, ("norse", "snntorch", "sinabs")):
        for dt, refractory_ms in (100, 0), (100, 0.1), (1000, 0), (1000, 0.1):
            neuron = {"tau_refrac_ms": refractory_ms}
            down = LIFPool(GESTURE_SIZE, 4, synapse="current", dt=dt, neuron=neuron)
            for fitted in (False, True) if target == "sinabs" else (False,):
                graph = to_nir(down, target, events=sample if fitted else None)
                ours, theirs = list(map(down, clips)), run_graph(graph, target, down, clips)
                excess = np.divide(list(map(len, theirs)), list(map(len, ours))) - 1
                total = sum(map(len, theirs)) / sum(map(len, ours)) - 1
                matched = [share_matched(a, b, dt) for a, b in zip(ours, theirs, strict=True)]
                rows.append([
                    target + ", fitted" * fitted, dt, refractory_ms, f"{total:+.1%}",
                    f"{excess.min():+.1%} to {excess.max():+.1%}", f"{np.mean(matched):.0%}",
                ])  # fmt: skip
    header = "target", "dt", "refractory, ms", "count", "by gesture", "ours within one step"
    print_table("300 ms of six gestures at factor 4, as one batch", header, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    tables = {"boards": boards, "nir": nir}
    parser.add_argument("table", choices=tables)
    parser.add_argument("--sensors", nargs="+", default=SENSORS, metavar="WxH")
    parser.add_argument("--factor", type=int, default=4)
    arguments = parser.parse_args()
    tables[arguments.table](arguments)


if __name__ == "__main__":
    main()
