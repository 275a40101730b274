"""A training step on one core, beside other libraries: python -m benchmarks.slayer

Each gets the same layers, published weights, recordings, loss and optimiser, and its input ready
made. The others apply each synapse to all steps at once, which is their fastest form, then their
own current-based neuron. They are spared the rounding, the delays and the dropout.
"""

import argparse
import resource
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from benchmarks.timing import best_times, print_machine, print_table
from tests.recordings import DATA, digits, gestures
from torchevdown.slayer import Conv, Layer, Network, Pool, SpikeBatch, load_published
from torchevdown.slayer._layers import POOL_WEIGHT

Neurons = Callable[[Tensor], Tensor]  # from drive to spikes, with time first

CURRENT_DECAY, VOLTAGE_DECAY, THRESHOLD = 3 / 4, 31 / 32, 5120 / 64


def norse_neurons() -> Neurons:
    from torchevdown._downscalers.norse_import import norse

    leak = 1 - VOLTAGE_DECAY
    parameters = norse.LIFParameters(
        tau_syn_inv=torch.tensor(1 - CURRENT_DECAY),
        tau_mem_inv=torch.tensor(leak),
        v_th=torch.tensor(THRESHOLD * leak),
    )
    cell = norse.LIFCell(parameters, dt=1.0)

    def run(drive: Tensor) -> Tensor:
        state, spikes = None, []
        for step in drive.unbind():
            spike, state = cell(step, state)
            spikes.append(spike)
        return torch.stack(spikes)

    return run


def snntorch_neurons() -> Neurons:
    from snntorch import Synaptic

    cell = Synaptic(CURRENT_DECAY, VOLTAGE_DECAY, THRESHOLD)

    def run(drive: Tensor) -> Tensor:
        cell.reset_mem()
        return torch.stack([cell(step)[0] for step in drive.unbind()])

    return run


def spikingjelly_neurons() -> Neurons:
    from spikingjelly.activation_based.neuron import CUBALIFNode

    cell = CUBALIFNode(CURRENT_DECAY, VOLTAGE_DECAY, THRESHOLD)

    def run(drive: Tensor) -> Tensor:
        cell.reset()
        return torch.stack([cell(step) for step in drive.unbind()])

    return run


PEERS = {"norse": norse_neurons, "snntorch": snntorch_neurons, "spikingjelly": spikingjelly_neurons}


def plain_synapse(layer: Layer) -> nn.Module:
    if isinstance(layer, Pool):
        window = layer.in_shape[0] // layer.out_shape[0]
        return nn.AvgPool2d(window, divisor_override=1)
    weight = layer.get_parameter("weight").detach()
    if isinstance(layer, Conv):
        conv = nn.Conv2d(weight.shape[1], len(weight), layer.kernel, padding="same", bias=False)
        conv.weight.data.copy_(weight)
        return conv
    linear = nn.Linear(layer.inputs, layer.neurons, bias=False)
    linear.weight.data.copy_(weight.permute(3, 2, 0, 1).flatten(1))
    return nn.Sequential(nn.Flatten(), linear)


class PeerNetwork(nn.Module):
    def __init__(self, network: Network, make_neurons: Callable[[], Neurons]) -> None:
        super().__init__()
        self.synapses = nn.ModuleList(map(plain_synapse, network.layers))
        self.neurons = [make_neurons() for _ in network.layers]

    def forward(self, spikes: Tensor) -> Tensor:
        for synapse, neurons in zip(self.synapses, self.neurons, strict=True):
            drive = synapse(spikes.flatten(0, 1)).unflatten(0, spikes.shape[:2])
            spikes = neurons(drive * POOL_WEIGHT if isinstance(synapse, nn.AvgPool2d) else drive)
        return spikes.sum(0)


def workload(kind: str, batch: int, steps: int) -> tuple[Network, SpikeBatch, Tensor]:
    network = load_published(DATA / "slayer" / kind).train()
    network.steps = steps
    pairs = digits("Train")[::23] if kind == "nmnist" else [i[::-1] for i in gestures().items()]
    samples, labels = zip(*(pairs[i % len(pairs)] for i in range(batch)), strict=True)
    return (
        network,
        SpikeBatch.from_events(samples, network.sensor_size, steps),
        torch.tensor(labels),
    )


def training_step(model: nn.Module, loss: Callable[[Tensor], Tensor]) -> Callable[[Any], None]:
    optimizer = torch.optim.Adam(model.parameters(), 0.01, fused=True)

    def step(spikes: Any) -> None:
        optimizer.zero_grad()
        loss(model(spikes)).backward()
        optimizer.step()

    return step


def time_first_frames(spikes: SpikeBatch) -> Tensor:
    return spikes.to_frames().transpose(0, 1).contiguous()


def report_memory(steps: int) -> None:
    network, spikes, labels = workload("gesture", 4, steps)
    step = training_step(network, partial(network.loss, labels=labels))
    for _ in range(2):  # the second also holds the optimiser's state
        step(spikes)
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    print(f"gesture, batch 4, {steps} steps: the whole process peaks at {peak / 1e9:.2f} GB")


def report_speed(kind: str, batch: int, steps: int, repeats: int) -> None:
    network, spikes, labels = workload(kind, batch, steps)
    loss, frames = partial(network.loss, labels=labels), time_first_frames(spikes)
    jobs, missing = {"torchevdown": partial(training_step(network, loss), spikes)}, []
    for name, make_neurons in PEERS.items():
        try:
            jobs[name] = partial(training_step(PeerNetwork(network, make_neurons), loss), frames)
        except ModuleNotFoundError as error:
            missing.append((name, f"{error.name} is not installed", "-"))
    best_times(jobs, 1)  # compiles and warms up
    seconds = best_times(jobs, repeats)
    rows = [(name, f"{s:.3f}", f"{s / seconds['torchevdown']:.1f}") for name, s in seconds.items()]
    print_table(
        f"A training step: {kind}, batch {batch}, {steps} steps",
        ["library", "seconds", "times ours"],
        rows + missing,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=300, help="of a timed sample")
    parser.add_argument("--memory-steps", type=int, default=1450)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    if not DATA.is_dir():
        parser.error("TORCHEVDOWN_DATA must name the folder of real recordings")
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # or decaying floats would slow the others
    torch.manual_seed(0)
    print_machine()
    report_memory(options.memory_steps)  # first, since a process's peak never falls
    report_speed("nmnist", 32, options.steps, options.repeats)
    report_speed("gesture", 4, options.steps, options.repeats)


if __name__ == "__main__":
    main()
