"""SLAYER classifiers of Loihi neurons, which load slayerPytorch's published weights."""

from torchevdown.slayer.calibration import scale_to_data
from torchevdown.slayer.layers import Conv, Dense, Layer, Pool, quantize
from torchevdown.slayer.loss import LOSS_SCALE, spike_count_loss
from torchevdown.slayer.networks import GestureNetwork, Network, NMNISTNetwork, build_network
from torchevdown.slayer.neuron import loihi_neuron, loihi_voltage
from torchevdown.slayer.published import load_published
from torchevdown.slayer.sparse import run_sparse
from torchevdown.slayer.spikes import SpikeBatch
from torchevdown.slayer.transfer import transfer

__all__ = [
    "LOSS_SCALE",
    "Conv",
    "Dense",
    "GestureNetwork",
    "Layer",
    "NMNISTNetwork",
    "Network",
    "Pool",
    "SpikeBatch",
    "build_network",
    "load_published",
    "loihi_neuron",
    "loihi_voltage",
    "quantize",
    "run_sparse",
    "scale_to_data",
    "spike_count_loss",
    "transfer",
]
