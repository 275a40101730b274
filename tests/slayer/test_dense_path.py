"""What the layers do on a GPU around the neuron, as far as the CPU can show it."""

import pytest
import torch

from tests.slayer.comparisons import matmul_precision
from tests.slayer.samples import random_batch
from torchevdown.slayer import Dense, GestureNetwork, Pool, SpikeBatch, run_sparse
from torchevdown.slayer._precision import full_precision


@pytest.mark.parametrize("density", [0.1, 0])
def test_pooling_takes_a_batch_without_making_frames(density, monkeypatch):
    pool, batch = Pool((9, 11, 2), (4, 3)), random_batch((11, 9), 30, density=density)
    expected = run_sparse([pool], batch)
    monkeypatch.delattr(SpikeBatch, "to_dense")
    assert torch.equal(pool(batch), expected) and expected.any() == bool(density)


@pytest.mark.parametrize("layer", [Pool((9, 11, 2), (4, 3)), Dense((9, 11, 2), 4)])
def test_a_batch_of_another_size_is_refused(layer):
    with pytest.raises(ValueError, match="do not fit"):
        layer(random_batch((5, 5), 3))


def test_the_backward_pass_keeps_voltages_and_the_inputs_of_weights_and_no_more():
    network = GestureNetwork().to("meta")

    def bytes_kept(steps):
        kept = []
        with torch.autograd.graph.saved_tensors_hooks(kept.append, lambda _: None):
            network(random_batch((128, 128), steps, batch=1).to("meta"))
        return sum(tensor.untyped_storage().nbytes() for tensor in kept)

    voltages = 2 * sum(layer.neurons for layer in network.layers[1:])
    inputs = 4 * sum(layer.inputs for layer in network.layers if not isinstance(layer, Pool))
    assert bytes_kept(3) - bytes_kept(2) == voltages + inputs == 97_302


@pytest.mark.parametrize("matmul", ["highest", "high"])
def test_tf32_is_off_for_the_synapses_and_back_afterwards_even_after_an_error(matmul):
    def settings():
        return [torch.backends.cudnn.conv.fp32_precision, torch.backends.cuda.matmul.fp32_precision]

    with matmul_precision(matmul):
        before = settings()
        with pytest.raises(KeyError), full_precision(torch.device("cuda")):
            inside = settings()
            raise KeyError
        assert "tf32" in before and inside == ["ieee", "ieee"] and settings() == before
        assert torch.get_float32_matmul_precision() == matmul and torch.backends.cudnn.allow_tf32
