"""The tables in docs/export.md: `python -m benchmarks.export boards|adaptive|digits|nir`."""

import argparse
from importlib.util import find_spec

import numpy as np
import torch

from benchmarks.timing import print_table
from tests.export.importers import run_graph
from tests.export.samples import counts_by_neuron
from tests.recordings import DIGIT_SIZE, GESTURE_SIZE, gestures
from tests.recordings import digits as labelled_digits
from tests.synthetic import random_events, share_matched
from torchevdown import AdaptivePool, LIFPool
from torchevdown.export import map_to_board, run_pynn, to_nir
from torchevdown.slayer import NMNISTNetwork, SpikeBatch, scale_to_data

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


def adaptive_pool(size: tuple[int, ...], arguments: argparse.Namespace) -> AdaptivePool:
    down = AdaptivePool(size, arguments.factor, inhibition="current")
    if arguments.strength is not None:
        down.strength = arguments.strength
    return down


def in_nest(down: AdaptivePool, recordings: list[np.ndarray], dt: int) -> list[np.ndarray]:
    """One run for all, with pauses in which the inhibition fades to a thousandth."""
    period = max(events["t"][-1] for events in recordings) + 7000 * down.circuit().tau_inh_ms
    period = int(period // dt + 1) * dt
    joined = np.concatenate(recordings)
    joined["t"] += period * np.repeat(np.arange(len(recordings)), list(map(len, recordings)))
    output = run_pynn(down, joined, dt=dt)
    starts = output["t"].searchsorted(period * np.arange(1, len(recordings)))
    output["t"] %= period
    return np.split(output, starts)


def adaptive(arguments: argparse.Namespace) -> None:
    down, clips, rows = adaptive_pool(GESTURE_SIZE, arguments), gestures(), []
    results = in_nest(down, list(clips.values()), arguments.dt)
    for (label, clip), theirs in zip(clips.items(), results, strict=True):
        ours = down(clip)
        correlation = np.corrcoef([counts_by_neuron(e, down.output_size) for e in (ours, theirs)])
        excess = len(theirs) / len(ours) - 1
        rows.append([label, f"{len(ours):,}", f"{excess:+.1%}", f"{correlation[0, 1]:.3f}"])
    header = "gesture", "our count", "NEST's", "correlation of counts by neuron"
    print_table(f"{down} at dt={arguments.dt}", header, rows)


def digits(arguments: argparse.Namespace) -> None:
    """Train SLAYER on our output, and test it on ours and on NEST's for 300 other digits."""
    torch.manual_seed(0)
    down, pairs = adaptive_pool(DIGIT_SIZE, arguments), labelled_digits()
    samples, labels = zip(*(pairs[k] for k in torch.randperm(len(pairs))), strict=True)
    labels, ours = torch.tensor(labels), list(map(down, samples))
    network = NMNISTNetwork(sensor_size=down.output_size)

    def spikes(outputs: list[np.ndarray]) -> SpikeBatch:
        return SpikeBatch.from_events(outputs, network.sensor_size, network.steps)

    scale_to_data(network, spikes(ours[300:364]))
    optimizer = torch.optim.Adam(
        {"params": [weight], "lr": 0.05 * weight.std().item()} for weight in network.parameters()
    )
    for _ in range(12):
        for batch in (300 + torch.randperm(len(ours) - 300)).split(16):
            optimizer.zero_grad()
            network.loss(network(spikes([ours[k] for k in batch])), labels[batch]).backward()
            optimizer.step()
    rows = []
    for name, outputs in ("ours", ours[:300]), ("NEST", in_nest(down, samples[:300], arguments.dt)):
        with torch.no_grad():
            right = network.eval()(spikes(outputs)).argmax(1) == labels[:300]
        rows.append([name, f"{sum(map(len, outputs)):,}", f"{right.float().mean():.1%}"])
    print_table(f"{down} at dt={arguments.dt}", ("output", "events", "accuracy"), rows)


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
    tables = {"boards": boards, "adaptive": adaptive, "digits": digits, "nir": nir}
    parser.add_argument("table", choices=tables)
    parser.add_argument("--sensors", nargs="+", default=SENSORS, metavar="WxH")
    parser.add_argument("--factor", type=int, default=4)
    parser.add_argument("--dt", type=int, default=1000, help="NEST's step, in microseconds")
    parser.add_argument("--strength", type=float, help="the AdaptivePool's, if not its default")
    arguments = parser.parse_args()
    tables[arguments.table](arguments)


if __name__ == "__main__":
    main()
