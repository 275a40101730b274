import copy

import pytest
import torch

from tests.recordings import DATA, digits, gestures, needs_data
from tests.slayer.comparisons import (
    assert_same_spikes_and_close_grads,
    both_kinds,
    counts_and_grads,
    every_silent_shape,
    every_uneven_shape,
    matmul_precision,
    neuron_spikes_and_grad,
    random_drive,
    small,
)
from tests.slayer.samples import random_batch
from torchevdown.slayer import (
    Conv,
    Dense,
    SpikeBatch,
    load_published,
    loihi_neuron,
    run_sparse,
    scale_to_data,
)
from torchevdown.slayer import _fused as fused

TF32_TOLERANCE = 1e-2  # the backward pass may use TF32


def assert_the_cpus_results(network, batch, device):
    expected = counts_and_grads(network, lambda: network.output_spikes(batch))
    moved = copy.deepcopy(network).to(device)
    actual = counts_and_grads(moved, lambda: moved.output_spikes(batch.to(device)))
    assert_same_spikes_and_close_grads(actual, expected, TF32_TOLERANCE)
    assert actual[0].device == device


def test_the_kernels_serve_this_device(cuda):
    assert fused.runs_on(cuda)


@every_uneven_shape
def test_the_neuron_gives_the_cpus_results(shape, device):
    drive, spike_grad = random_drive(shape)
    actual = neuron_spikes_and_grad(drive.to(device), spike_grad.to(device))
    assert_same_spikes_and_close_grads(actual, neuron_spikes_and_grad(drive, spike_grad), 1e-4)


@every_silent_shape
def test_no_neurons_or_too_few_steps_give_no_spikes(shape, device):
    drive = torch.full(shape, 999.0, device=device)
    assert all(r.shape == shape and not r.any() for r in neuron_spikes_and_grad(drive, drive))


@both_kinds
@pytest.mark.parametrize("with_kernels", [True, False])
@pytest.mark.parametrize("size", [(11, 9), (67, 35)])
def test_a_network_gives_the_cpus_spikes(kind, size, with_kernels, device, monkeypatch):
    if not with_kernels:
        monkeypatch.setattr(fused, "runs_on", lambda device: False)
    network, batch = small(kind, size, dropout=0.1), random_batch(size, 50)
    scale_to_data(network, batch, 0.05)
    assert_the_cpus_results(network, batch, device)


@both_kinds
def test_a_batch_with_no_events_gives_no_spikes(kind, device):
    network, batch = small(kind).to(device), random_batch((11, 9), 50, density=0).to(device)
    assert not any(r.any() for r in counts_and_grads(network, lambda: network.output_spikes(batch)))


@needs_data
@both_kinds
def test_published_weights_give_the_cpus_spikes_on_whole_recordings(kind, device):
    network = load_published(DATA / "slayer" / kind)
    samples = [e for e, _ in digits("Test")] if kind == "nmnist" else [*gestures().values()][:2]
    batch = SpikeBatch.from_events(samples, network.sensor_size, network.steps)
    assert_the_cpus_results(network, batch, device)


@pytest.mark.parametrize(
    ("layer", "channel_axis"), [(Dense((1, 1, 64), 64), 2), (Conv((8, 8, 32), 32, 3), 1)]
)
def test_tf32_and_autocast_change_no_spike(layer, channel_axis, device):
    by_channel = layer.weight.data.zero_().movedim(channel_axis, 0)
    by_channel[0], by_channel[1] = 8194, -8192  # with 11 significant bits, these cancel
    spikes = torch.ones(4, 64, layer.inputs)
    expected = run_sparse([layer], spikes)
    with matmul_precision("high"), torch.autocast(device.type):
        actual = copy.deepcopy(layer).to(device)(spikes.to(device))
    assert expected.any() and torch.equal(actual.cpu(), expected)


@both_kinds
def test_the_host_never_waits_in_a_training_step(kind, cuda):
    network, batch = small(kind, dropout=0.1).to(cuda), random_batch((11, 9), 50).pin_memory()
    counts_and_grads(network, lambda: network.output_spikes(batch.to(cuda)))  # compiles
    torch.cuda.set_sync_debug_mode("error")
    try:
        results = counts_and_grads(network, lambda: network.output_spikes(batch.to(cuda, True)))
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert all(result.any() for result in results)


def test_a_gpu_that_is_not_the_current_one_works(cuda):
    if torch.cuda.device_count() < 2:
        pytest.skip("there is only one CUDA device")
    other = torch.device("cuda", (torch.cuda.current_device() + 1) % torch.cuda.device_count())
    assert_the_cpus_results(small("gesture"), random_batch((11, 9), 50), other)


def test_values_beyond_32_bit_offsets_are_reached(cuda):
    if torch.cuda.mem_get_info(cuda)[0] < 48e9:
        pytest.skip("this needs 48 GB of free device memory")
    drive, spike_grad = random_drive((1, 1100, 1))
    expected = neuron_spikes_and_grad(drive, spike_grad)
    wide = drive.to(cuda).repeat(2, 1, 2**20).requires_grad_()
    spikes = loihi_neuron(wide)
    (grad,) = torch.autograd.grad(spikes, wide, spike_grad.to(cuda).expand_as(wide))
    assert_same_spikes_and_close_grads([spikes[1:, :, -1:], grad[1:, :, -1:]], expected, 1e-4)
