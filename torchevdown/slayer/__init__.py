"""SLAYER classifiers of Loihi neurons, which load slayerPytorch's published weights."""

from torchevdown.slayer._calibration import scale_to_data
from torchevdown.slayer._layers import Conv, Dense, Layer, Pool, quantize
from torchevdown.slayer._loss import LOSS_SCALE, spike_count_loss
from torchevdown.slayer._networks import GestureNetwork, Network, NMNISTNetwork, build_network
from torchevdown.slayer._neuron import loihi_neuron, loihi_voltage
from torchevdown.slayer._published import load_published
from torchevdown.slayer._sparse import run_sparse
from torchevdown.slayer._spikes import SpikeBatch
from torchevdown.slayer._transfer import transfer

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
