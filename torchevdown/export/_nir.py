"""The layer as a graph in the Neuromorphic Intermediate Representation."""

from __future__ import annotations

import math
from dataclasses import fields
from io import BytesIO
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from torchevdown._arguments import one_of
from torchevdown.export._integrate_and_fire import IntegrateAndFire, fitted, nearest
from torchevdown.export._nir_synapses import OTHER, SAME, Pooling, polarity_mix
from torchevdown.export._script.spec import LayerSpec
from torchevdown.export._sizing import hold_steps
from torchevdown.export._translate import spec_of
from torchevdown.methods import AdaptivePool, Method

if TYPE_CHECKING:
    import nir

TARGETS = "norse", "snntorch", "sinabs"
# snnTorch's importer takes every step to be this many seconds.
_SNNTORCH_DT = 1e-4

# The nodes that follow the pooling, in one row, or in two that join at the last.
_Branches = list[dict[str, Any]]


def to_nir(down: Method, target: str = "norse", *, events: Any = None) -> nir.NIRGraph:
    """Make the graph nearest to a pool that one library's importer runs.

    NIR has no refractory period, so the neurons lose theirs. It has no time step either: feed the
    graph frames of `metadata["dt"]` seconds, which the weights assume.

    Args:
        down: A `LIFPool` with `synapse="current"`.
        target: `"norse"` gets the neuron in NIR's own terms, in seconds and mV above rest.
            `"snntorch"` gets it rescaled for its importer. `"sinabs"` gets integrate-and-fire
            neurons with a constant leak.
        events: For `"sinabs"`: a typical recording. The weights and the leak are fitted so
            that the graph gives as many spikes on it as `down` does.

    Returns:
        The graph.

    Raises:
        TypeError: `down` is not a spiking pool.
        ValueError: The target cannot carry this pool. The message says what to change.

    Shape:
        - Input: `[2, H, W]`, the events of one step, OFF in channel 0. With a crop, `H` and `W`
          are the crop's.
        - Output: `[2, h, w]` spikes, or flat where a convolution cannot carry the weights.
    """
    import nir

    one_of("target", target, TARGETS)
    if isinstance(down, AdaptivePool):
        raise ValueError(
            "no NIR importer runs the recurrent inhibition of an AdaptivePool; export it to PyNN, "
            'with inhibition="current"'
        )
    spec = spec_of(down)
    if spec.has_conductances:
        raise ValueError(
            'NIR has no conductance synapse; make the LIFPool with synapse="current" and '
            "calibrate it again, or export it to PyNN"
        )
    if events is not None and target != "sinabs":
        raise ValueError(f'only the graph for "sinabs" is fitted to events, not that for {target}')
    if target == "norse":
        pooling = Pooling(down.grid, target)
        branches = _for_norse(spec, pooling)
    else:
        _require_plain_neuron(spec, target)
        pooling = Pooling(down.grid, target, spec.excitatory)
        if target == "snntorch":
            branches = _for_snntorch(spec, pooling)
        else:
            neuron = nearest(spec) if events is None else fitted(down, spec, events)
            branches = _for_sinabs(spec, pooling, neuron)
    output = {"output": nir.Output(np.array(pooling.output_shape))}
    paths = [pooling.nodes | branch | output for branch in branches]
    nodes = {name: node for path in paths for name, node in path.items()}
    edges = list(dict.fromkeys(edge for path in paths for edge in pairwise(path)))
    hold = hold_steps(spec)
    metadata = {"dt": spec.dt / 1e6, "refractory_steps_not_carried": hold}
    return nir.NIRGraph(nodes, edges, metadata=metadata)


def nir_file(down: Method, target: str, events: Any) -> bytes:
    """Made in memory, because HDF5 does not recover from a full disk."""
    import h5py
    import nir

    buffer = BytesIO()
    nir.write(buffer, to_nir(down, target, events=events if target == "sinabs" else None))
    if target == "sinabs":
        # sinabs needs nir 1.0.4, which refuses a file with this field. Later ones take it as 0.
        with h5py.File(buffer, "r+") as file:
            file["node/nodes/neurons"].pop("v_reset", None)
    return buffer.getvalue()


def _for_norse(spec: LayerSpec, pooling: Pooling) -> _Branches:
    import nir

    cell, each, dt = spec.parameters, pooling.per_neuron, spec.dt / 1e6
    tau_m, tau_exc, tau_inh = (cell[name] / 1e3 for name in ("tau_m", "tau_syn_E", "tau_syn_I"))
    resistance = cell["tau_m"] / cell["cm"]
    soma = {"v_leak": each(0), "v_threshold": each(spec.threshold_mv)}
    if reset := cell["v_reset"] - cell["v_rest"]:
        if "v_reset" not in {field.name for field in fields(nir.LIF)}:
            raise ValueError(
                f"nir {nir.version} resets neurons only to rest; set v_reset_mv to v_rest_mv, or "
                "upgrade nir"
            )
        soma["v_reset"] = each(reset)
    # Importers hold a count for one step, so `tau / dt` makes an event raise a current by 1.
    if _has_one_current(spec):
        neurons = nir.CubaLIF(
            tau_syn=each(tau_exc),
            tau_mem=each(tau_m),
            r=each(resistance),
            w_in=each(spec.excitatory * tau_exc / dt),
            **soma,
        )
        return [{"synapses": pooling.synapses(polarity_mix(spec)), "neurons": neurons}]
    # CubaLIF has one current, so two that differ are integrators of their own.
    neurons = nir.LIF(tau=each(tau_m), r=each(1), **soma)
    return [
        {
            f"{name}_synapses": pooling.synapses(mix),
            f"{name}_current": nir.LI(each(tau), each(resistance * weights * tau / dt), each(0)),
            "neurons": neurons,
        }
        for name, mix, weights, tau in (
            ("excitatory", SAME, spec.excitatory, tau_exc),
            ("inhibitory", -OTHER, spec.inhibitory, tau_inh),
        )
    ]


def _for_snntorch(spec: LayerSpec, pooling: Pooling) -> _Branches:
    """snnTorch computes `i = alpha * i + input` and `v = beta * v + i`, which can be exact."""
    import nir

    cell, each, dt_ms = spec.parameters, pooling.per_neuron, spec.dt / 1000
    syn_rate, mem_rate = dt_ms / cell["tau_syn_E"], dt_ms / cell["tau_m"]
    # The importer sets each decay to `1 - _SNNTORCH_DT / tau`.
    tau_syn, tau_mem = (_SNNTORCH_DT / -math.expm1(-rate) for rate in (syn_rate, mem_rate))
    gap = mem_rate - syn_rate
    mv_per_weight = dt_ms / cell["cm"] * math.exp(-mem_rate) * (math.expm1(gap) / gap if gap else 1)
    neurons = nir.CubaLIF(
        tau_syn=each(tau_syn),
        tau_mem=each(tau_mem),
        r=each(tau_mem / _SNNTORCH_DT),
        w_in=each(tau_syn / _SNNTORCH_DT),
        v_leak=each(0),
        v_threshold=each(spec.threshold_mv),
    )
    return [{"synapses": pooling.synapses(mv_per_weight * polarity_mix(spec)), "neurons": neurons}]


def _for_sinabs(spec: LayerSpec, pooling: Pooling, neuron: IntegrateAndFire) -> _Branches:
    import nir

    synapses = pooling.synapses(neuron.gain * polarity_mix(spec), bias=-neuron.leak)
    neurons = nir.IF(r=pooling.per_neuron(1), v_threshold=pooling.per_neuron(1))
    return [{"synapses": synapses, "neurons": neurons}]


def _require_plain_neuron(spec: LayerSpec, target: str) -> None:
    if spec.parameters["v_reset"] != spec.parameters["v_rest"]:
        raise ValueError(f"{target} cannot reset to another potential than rest; drop v_reset_mv")
    # sinabs' neuron has no current, so only the charge of each synapse matters to it.
    if target == "snntorch" and not _has_one_current(spec):
        raise ValueError(
            "snntorch has one synaptic time constant, and this pool has two; make tau_syn_inh_ms "
            "equal tau_syn_exc_ms, or train without learning the time constants"
        )


def _has_one_current(spec: LayerSpec) -> bool:
    return not spec.inhibitory.any() or spec.parameters["tau_syn_E"] == spec.parameters["tau_syn_I"]
