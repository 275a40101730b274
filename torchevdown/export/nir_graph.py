"""The layer as a graph in the Neuromorphic Intermediate Representation."""

from __future__ import annotations

from io import BytesIO
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from torchevdown.export.translate import network_of
from torchevdown.grid import Grid

if TYPE_CHECKING:
    import nir

    from torchevdown import LIFPool

MOST_DENSE_WEIGHTS = 2**26
_SAME, _OTHER = np.eye(2, dtype=np.float32), 1 - np.eye(2, dtype=np.float32)


def to_nir(down: LIFPool) -> nir.NIRGraph:
    """The graph of a layer with current synapses, in seconds and in mV above rest.

    NIR has no refractory period, so the neurons lose theirs. It has no time step either: run the
    graph at `metadata["dt"]`, which the weights assume.

    Shape:
        - Input: `[2, H, W]`, the events of one step, OFF in channel 0.
        - Output: `[2, h, w]` spikes, flattened if the cells differ in size.
    """
    import nir

    network = network_of(down)
    if network.has_conductances:
        raise ValueError(
            'NIR has no conductance synapse; make the LIFPool with synapse="current" and '
            "calibrate it again, or export it to PyNN"
        )
    grid, neuron, dt = down.grid, down.neuron, down.dt / 1e6
    pool, mixer, shape = _pooling(grid)

    def each(value: Any) -> np.ndarray:
        return (
            np.broadcast_to(value, (2, grid.height, grid.width)).astype(np.float32).reshape(shape)
        )

    tau_m, taus = neuron.tau_m_ms / 1e3, (neuron.tau_syn_exc_ms / 1e3, neuron.tau_syn_inh_ms / 1e3)
    resistance = neuron.tau_m_ms / neuron.capacitance_nf
    soma = {
        "v_leak": each(0),
        "v_threshold": each(neuron.v_thresh_mv - neuron.v_rest_mv),
        "v_reset": each(neuron.v_reset_mv - neuron.v_rest_mv),
    }
    exc, inh = network.excitatory, network.inhibitory
    ratio = float(inh.sum() / exc.sum()) if exc.any() else 0.0
    nodes = {"input": nir.Input(np.array([2, *grid.sensor_size[::-1]])), "pool": pool}
    # Importers hold a count for one step, so `tau / dt` makes an event raise a current by 1.
    if not inh.any() or (taus[0] == taus[1] and np.allclose(inh, ratio * exc, atol=0)):
        paths = [["input", "pool", "synapses", "neurons", "output"]]
        nodes["synapses"] = mixer(_SAME - ratio * _OTHER)
        nodes["neurons"] = nir.CubaLIF(
            tau_syn=each(taus[0]),
            tau_mem=each(tau_m),
            r=each(resistance),
            w_in=each(exc * taus[0] / dt),
            **soma,
        )
    else:
        # CubaLIF has one current, so two that differ are integrators of their own.
        paths = [["input", "pool"], ["neurons", "output"]]
        branches = ("excitatory", _SAME, exc, taus[0]), ("inhibitory", -_OTHER, inh, taus[1])
        for name, mix, weights, tau in branches:
            paths.append(["pool", f"{name}_synapses", f"{name}_current", "neurons"])
            nodes[f"{name}_synapses"] = mixer(mix)
            gain = each(resistance * weights * tau / dt)
            nodes[f"{name}_current"] = nir.LI(tau=each(tau), r=gain, v_leak=each(0))
        nodes["neurons"] = nir.LIF(tau=each(tau_m), r=each(1), **soma)
    nodes["output"] = nir.Output(np.array(shape))
    edges = [edge for path in paths for edge in pairwise(path)]
    metadata = {"dt": dt, "refractory_steps_not_carried": neuron.hold_steps(down.dt)}
    return nir.NIRGraph(nodes, edges, metadata=metadata)


def nir_file(down: LIFPool) -> bytes:
    """Made in memory, because HDF5 does not recover from a full disk."""
    import nir

    buffer = BytesIO()
    nir.write(buffer, to_nir(down))
    return buffer.getvalue()


def _pooling(grid: Grid) -> tuple[Any, Any, tuple[int, ...]]:
    """The first node, a maker of nodes that mix its polarities by a 2x2 matrix, and their shape."""
    import nir

    if grid.smallest_area == grid.largest_area:
        cell = np.array([grid.row_heights[0], grid.column_widths[0]])

        def convolution(mix: np.ndarray) -> nir.Conv2d:
            size, bias = (grid.height, grid.width), np.zeros(2, np.float32)
            return nir.Conv2d(size, mix.reshape(2, 2, 1, 1), 1, 0, 1, 1, bias)

        return (
            nir.SumPool2d(cell, cell, np.zeros(2, int)),
            convolution,
            (2, grid.height, grid.width),
        )

    cell_of_pixel, cells = grid.cell_of_pixel(), grid.width * grid.height
    if (weights := 4 * cells * cell_of_pixel.size) > MOST_DENSE_WEIGHTS:
        raise ValueError(
            f"NIR pools only equal cells, and these would take a dense matrix of {weights:,} "
            "weights; use a factor that divides the sensor, or crop the sensor to one"
        )
    membership = np.arange(cells)[:, None] == cell_of_pixel.ravel()
    flatten = nir.Flatten({"input": np.array([2, *cell_of_pixel.shape])}, start_dim=0)
    return flatten, lambda mix: nir.Linear(np.kron(mix, membership)), (2 * cells,)
