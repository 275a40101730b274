"""`LIFPool(backend="norse")`: events through the norse layer, a few frames at a time."""

import math
from collections.abc import Iterable

import numpy as np
import torch

from torchevdown._downscalers.lif_layer import LIFPoolLayer, LIFPoolState
from torchevdown._grid import Grid
from torchevdown._kernels.cells import Block, Cells
from torchevdown._kernels.lif.step import cannot_fire
from torchevdown._streams import CellStage, Stage
from torchevdown.methods._lif_pool import LIFPool, step_rule

_MOST_STEPS_AT_ONCE = 32
_MOST_COUNTS_AT_ONCE = 2**20
# The sum of a trace over all the steps to come, below which it moves no float32 potential.
_NEGLIGIBLE = 1e-7


def norse_stage(pool: LIFPool, grid: Grid) -> Stage:
    layer = LIFPoolLayer(pool, grid, batch_first=False)
    return CellStage(
        grid, grid.cell_keys, lambda _, origin: _NorseCells(layer, origin), can_split=False
    )


class _NorseCells(Cells):
    """Runs in windows of steps counted from the first event, so that chunks change nothing."""

    def __init__(self, layer: LIFPoolLayer, origin: int) -> None:
        super().__init__()
        pool, grid = layer.pool, layer.grid
        self._layer, self._dt = layer, pool.dt
        self._rule = step_rule(pool.neuron, pool.synapse, pool.dt)
        frame = 2, grid.height, grid.width
        steps = max(1, min(_MOST_STEPS_AT_ONCE, _MOST_COUNTS_AT_ONCE // math.prod(frame)))
        self._counts = np.zeros((steps, *frame), np.float32)
        self._state = LIFPoolState(*torch.zeros(4, *frame))
        self._window_start = self._step = origin // pool.dt
        self._is_resting = False

    def feed(self, blocks: Iterable[Block]) -> None:
        for keys, times in blocks:
            steps, start = times // self._dt, 0
            while start < len(steps):
                self._run_to(int(steps[start]))
                self._wake_at(int(steps[start]))
                stop = int(steps.searchsorted(self._window_start + len(self._counts)))
                counts = self._counts.reshape(len(self._counts), 2, -1)
                window = keys[start:stop]
                np.add.at(
                    counts, (steps[start:stop] - self._window_start, window & 1, window >> 1), 1
                )
                start = stop

    def settle(self, watermark: int) -> int:
        self._run_to(watermark // self._dt)
        return watermark + 1

    def finish(self, watermark: int) -> None:
        self._run_to(watermark // self._dt + 1)
        while not (self._is_resting or self._is_spent()):
            self._run_to(self._window_start + len(self._counts))

    def _is_spent(self) -> bool:
        return bool(cannot_fire.py_func(self._rule, self._state.v, self._state.exc).all())

    @torch.no_grad()
    def _run_to(self, stop: int) -> None:
        while self._step < stop and not self._is_resting:
            start = self._window_start
            counts = torch.from_numpy(self._counts[self._step - start : stop - start])
            spikes, self._state = self._layer.integrate(counts, self._state)
            steps, ons, cells = spikes.flatten(2).numpy().nonzero()
            self.output.add(2 * cells + ons, (self._step + steps + 1) * self._dt)
            self._step += len(counts)
            if self._step == start + len(self._counts):
                self._window_start = self._step
                self._counts.fill(0)
                _, exc, inh, hold = self._state
                left = exc.max() * self._rule.exc_tail + inh.max() * self._rule.inh_tail
                self._is_resting = bool(left < _NEGLIGIBLE and not hold.any())

    def _wake_at(self, step: int) -> None:
        """With no synaptic input left only the leak acts, so a gap of any length is one product."""
        if self._is_resting:
            keep = math.exp(-self._rule.leak * (step - self._step))
            self._state = self._state._replace(v=self._state.v * keep)
            self._window_start = self._step = step
            self._is_resting = False
