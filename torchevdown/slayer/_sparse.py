"""Layers on the CPU, event by event, as one autograd op.

Between layers there are only lists of spikes. The backward pass takes a few steps at a time through
all the layers, so its dense gradients stay in the cache and never exist for the whole clip.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from torchevdown._kernels.slayer.layer import run_layer, run_neurons_back
from torchevdown._kernels.slayer.synapse import add_table_grad
from torchevdown._kernels.threads import run_in_threads
from torchevdown.slayer._layers import Layer
from torchevdown.slayer._precision import full_precision
from torchevdown.slayer._spikes import SpikeBatch

_CHUNK_VALUES = 2**21  # of the widest layer's gradient
_VALUES_PER_THREAD = 2**18  # less work than this does not pay for a thread's start


def run_sparse(layers: Sequence[Layer], spikes: SpikeBatch | Tensor) -> Tensor:
    """What calling `layers` in turn gives, with the work of the synapses done only at spikes.

    Args:
        layers: On the CPU.
        spikes: The first layer's input.

    Returns:
        The last layer's spikes.

    Raises:
        ValueError: The spikes do not fit the first layer.

    Shape:
        - spikes: a `SpikeBatch`, or `[batch, steps, inputs]` zeros and ones, which get a gradient
        - output: `[batch, steps, neurons]`
    """
    tables = [layer.table() for layer in layers]
    return _SparseLayers.apply(layers, torch.is_grad_enabled(), spikes, *tables)


@torch.no_grad()
def respond(layer: Layer, spikes: SpikeBatch) -> SpikeBatch:
    """One layer's spikes on the CPU, wherever its weights are, with no dropout or gradient."""
    return _Stage(layer, spikes.to("cpu"), None, 1.0).forward(layer.table().cpu(), False)[0]


def _thread_count(parts: int, values: int) -> int:
    return max(1, min(torch.get_num_threads(), parts, values // _VALUES_PER_THREAD))


def _map_samples[T](job: Callable[[int], T], batch: int, values: int) -> list[T]:
    def run(samples: np.ndarray) -> list[T]:
        return [job(sample) for sample in samples]

    shares = np.array_split(np.arange(batch), _thread_count(batch, values))
    return [item for part in run_in_threads([partial(run, s) for s in shares]) for item in part]


@dataclass
class _Stage:
    """One layer with its input and its dropout."""

    layer: Layer
    spikes: SpikeBatch
    kept: Tensor | None
    gain: float

    def __post_init__(self) -> None:
        self.layer.check_batch(self.spikes)
        self.spikes.check()
        self.offsets = self.spikes.offsets.contiguous().numpy()
        self.indices = self.spikes.indices.contiguous().numpy()
        everything = (len(self.spikes), self.layer.inputs)
        self.mask = np.ones(everything, bool) if self.kept is None else self.kept.numpy()

    def forward(self, table: Tensor, record: bool) -> tuple[SpikeBatch, Tensor]:
        """The output spikes, and the voltages for the backward pass if `record`."""
        batch, steps, neurons = len(self.spikes), self.spikes.steps, self.layer.neurons
        voltages = np.empty((batch, steps if record else 1, neurons), np.int16)
        synapses = self.layer.wiring, table.detach().numpy().reshape(-1), np.float32(self.gain)

        def run(b: int) -> tuple[np.ndarray, np.ndarray]:
            return run_layer(self.offsets[b], self.indices, self.mask[b], *synapses, voltages[b])

        trains = _map_samples(run, batch, batch * steps * neurons)
        return SpikeBatch.from_trains(trains, self.layer.out_shape), torch.from_numpy(voltages)


class _StageBackward:
    """The backward pass of a stage, from the last chunk of steps to the first."""

    def __init__(self, stage: _Stage, table: Tensor, record: Tensor, learns: bool) -> None:
        self.stage, self.table, self.record = stage, table, record.numpy()
        self.state = np.zeros((len(record), 2, stage.layer.neurons), np.float32)
        self.table_grad = torch.zeros_like(table) if learns else None
        if learns:
            # Each row of the table has one thread, so no sum's order depends on their number.
            threads = _thread_count(len(table), record.numel())
            owner = np.arange(stage.layer.inputs) % len(table) % threads
            self.shares = [stage.mask & (owner == thread) for thread in range(threads)]

    def through_neurons(self, grad: Tensor, start: int) -> None:
        """Turn the spikes' gradient from step `start` on into the drive's, in place."""
        stage, values, stop = self.stage, grad.numpy(), start + grad.shape[1]
        gain = np.float32(stage.gain)

        def run(b: int) -> None:
            run_neurons_back(values[b], self.record[b, start:stop], self.state[b], gain)

        _map_samples(run, len(values), values.size)
        if start == 0:
            values[:, 0] = 0  # the neurons skip step 0
        if self.table_grad is not None:
            total = self.table_grad.numpy().reshape(-1)
            add = partial(add_table_grad, total, values, stage.offsets, stage.indices)
            run_in_threads([partial(add, own, stage.layer.wiring, start) for own in self.shares])

    def through_synapses(self, grad: Tensor) -> Tensor:
        with full_precision(grad.device):
            rows = self.stage.layer.input_grad(grad.flatten(0, 1), self.table)
        grad = rows.unflatten(0, grad.shape[:2]).contiguous()
        return grad if self.stage.kept is None else grad.mul_(self.stage.kept[:, None].float())


class _SparseLayers(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        layers: Sequence[Layer],
        grad_enabled: bool,
        spikes: SpikeBatch | Tensor,
        *tables: Tensor,
    ) -> Tensor:
        if isinstance(spikes, Tensor):
            spikes = SpikeBatch.from_dense(spikes, (1, 1, spikes.shape[-1]))
        _, _, on_path, *learns = ctx.needs_input_grad
        ctx.stages, saved = [], []
        for layer, table, layer_learns in zip(layers, tables, learns, strict=True):
            on_path = grad_enabled and (on_path or layer_learns)
            stage = _Stage(layer, spikes, *layer.draw_dropout(len(spikes)))
            spikes, record = stage.forward(table, on_path)
            if on_path:
                ctx.stages.append((stage, layer_learns))
                saved += [table, record]
        ctx.save_for_backward(*saved)
        return spikes.to_dense()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, output_grad: Tensor) -> tuple[Tensor | None, ...]:
        _, _, wants_input_grad, *learns = ctx.needs_input_grad
        saved = ctx.saved_tensors
        passes = [
            _StageBackward(stage, table, record, layer_learns)
            for (stage, layer_learns), table, record in zip(
                ctx.stages, saved[::2], saved[1::2], strict=True
            )
        ]
        batch, steps, _ = output_grad.shape
        first, widest = passes[0], max(each.stage.layer.neurons for each in passes)
        chunk = max(1, _CHUNK_VALUES // (batch * widest))
        input_grad = None
        if wants_input_grad:
            input_grad = output_grad.new_empty(batch, steps, first.stage.layer.inputs)
        for start in reversed(range(0, steps, chunk)):
            window = slice(start, start + chunk)
            grad = output_grad[:, window].clone(memory_format=torch.contiguous_format)
            for each in reversed(passes):
                each.through_neurons(grad, start)
                if each is not first:
                    grad = each.through_synapses(grad)
            if input_grad is not None:
                input_grad[:, window] = first.through_synapses(grad)
        below_path = [None] * (len(learns) - len(passes))
        return None, None, input_grad, *below_path, *(each.table_grad for each in passes)
