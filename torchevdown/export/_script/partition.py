"""How a layer's sources and neurons are divided among PyNN populations."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from torchevdown.export._script.spec import LayerSpec

SOURCE_LABEL, OUTPUT_LABEL = "torchevdown_input", "torchevdown_output"
# sPyNNaker counts the sources of one core in 16 bits, and a live injector is one core.
LARGEST_POPULATION = 2**16 - 1
MOST_SOURCES_PER_CORE = 2**15
# Each core stores a row for every source of every population that projects onto its own. In
# bands, memory and mapping time grow with the number of neurons, not with its square.
BAND = 4096


@dataclass(frozen=True)
class Partition:
    """For each population's label, the numbers of the sources or neurons in it, in order."""

    per_cell: bool
    sources: dict[str, np.ndarray]
    outputs: dict[str, np.ndarray]


def partition_for(
    spec: LayerSpec, spinnaker: bool, per_cell: bool | None = None, by_polarity: bool = False
) -> Partition:
    """With `per_cell=None`, sources are by pixel unless SpiNNaker could not hold them together."""
    if per_cell is None:
        per_cell = spinnaker and spec.source_count(per_cell=False) > LARGEST_POPULATION

    def split(count: int, size: int) -> list[np.ndarray]:
        is_too_large = spinnaker and count > LARGEST_POPULATION
        return np.split(np.arange(count), range(size, count, size) if is_too_large else [])

    sources = split(spec.source_count(per_cell), BAND if per_cell else MOST_SOURCES_PER_CORE)
    outputs = split(spec.neuron_count, BAND)
    if by_polarity:
        outputs = [band[on::2] for band in outputs for on in (0, 1)]
    return Partition(per_cell, _labelled(SOURCE_LABEL, sources), _labelled(OUTPUT_LABEL, outputs))


def locate(parts: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """By number: the part that holds it, and its index in that part."""
    order = np.argsort(np.concatenate(parts))
    part_of = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    return part_of[order], np.concatenate([np.arange(len(part)) for part in parts])[order]


def group_by(keys: np.ndarray) -> dict[int, np.ndarray]:
    """Where each key occurs, in order."""
    order = np.argsort(keys, kind="stable")
    distinct, starts = np.unique(keys[order], return_index=True)
    return dict(zip(distinct.tolist(), np.split(order, starts)[1:], strict=True))


def _labelled(label: str, parts: list[np.ndarray]) -> dict[str, np.ndarray]:
    # The first has the bare label, so that a live connection can name it before the layer exists.
    return {f"{label}_{k}" if k else label: part for k, part in enumerate(parts)}
