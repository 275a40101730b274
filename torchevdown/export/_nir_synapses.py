"""The nodes of a NIR graph that take pixels to neurons, of the kinds that an importer knows."""

from typing import Any

import numpy as np

from torchevdown._grid import Grid
from torchevdown.export._script.spec import LayerSpec

MOST_DENSE_WEIGHTS = 2**26
# Weights from each polarity to each.
SAME, OTHER = np.eye(2), 1 - np.eye(2)


def polarity_mix(spec: LayerSpec) -> np.ndarray:
    """The charge from each polarity to each, over the excitation's. It is alike in every cell."""
    excitation = spec.excitatory.sum() * spec.parameters["tau_syn_E"]
    inhibition = spec.inhibitory.sum() * spec.parameters["tau_syn_I"]
    return SAME - (inhibition / excitation if excitation else 0) * OTHER


class Pooling:
    """Equal cells are pooled. A 1x1 convolution follows if it can, and a dense matrix if not.

    Args:
        weights: Each cell's weight, if the synapses must carry it and not the neurons.
    """

    def __init__(self, grid: Grid, target: str, weights: np.ndarray | None = None) -> None:
        import nir

        self._target, self._size = target, (grid.height, grid.width)
        self._weights = np.ones(self._size) if weights is None else weights
        self._cell_of_input = grid.inside.cell_of_pixel()
        self.nodes: dict[str, Any] = {"input": nir.Input(np.array([2, *self._cell_of_input.shape]))}
        cells_are_equal = grid.smallest_area == grid.largest_area
        if cells_are_equal:
            cell = np.array([grid.row_heights[0], grid.column_widths[0]])
            kind = nir.SumPool2d
            if target == "snntorch":  # Its importer has only the mean.
                kind, self._weights = nir.AvgPool2d, self._weights * grid.largest_area
            self.nodes["pool"] = kind(cell, cell, np.zeros(2, int))
            self._cell_of_input = np.arange(self._weights.size).reshape(self._size)
        self.output_shape: tuple[int, ...] = (2, *self._size)
        self._is_dense = not cells_are_equal or np.ptp(self._weights) > 0
        if self._is_dense:
            if (count := 4 * self._weights.size * self._cell_of_input.size) > MOST_DENSE_WEIGHTS:
                raise ValueError(
                    f"cells that differ in {'weight' if cells_are_equal else 'size'} take a dense "
                    f"matrix in NIR, and {count:,} weights are too many; "
                    + (
                        'use a larger factor, or target="norse"'
                        if cells_are_equal
                        else "use a factor that divides the sensor, or crop the sensor to one"
                    )
                )
            # Counted from the end, so that it does not matter whether an importer adds a batch.
            shape = {"input": np.array([2, *self._cell_of_input.shape])}
            self.nodes["flatten"] = nir.Flatten(shape, start_dim=-3)
            self.output_shape = (2 * self._weights.size,)

    def per_neuron(self, value: Any) -> np.ndarray:
        """A parameter of the neurons, from one value or one a cell."""
        return np.broadcast_to(value, (2, *self._size)).astype("f4").reshape(self.output_shape)

    def synapses(self, mix: np.ndarray, bias: float = 0) -> Any:
        """The node that weights the cells, and mixes their polarities by a 2x2 matrix."""
        import nir

        if not self._is_dense:
            kernel = (mix * self._weights.flat[0]).astype("f4").reshape(2, 2, 1, 1)
            return nir.Conv2d(self._size, kernel, 1, 0, 1, 1, np.full(2, bias, "f4"))
        membership = np.arange(self._weights.size)[:, None] == self._cell_of_input.ravel()
        matrix = np.kron(mix.astype("f4"), membership * self._weights.astype("f4").reshape(-1, 1))
        # sinabs drops a Linear node, silently.
        if self._target == "sinabs":
            return nir.Affine(matrix, np.full(len(matrix), bias, "f4"))
        return nir.Linear(matrix)
