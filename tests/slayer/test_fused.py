"""The GPU kernels without a GPU: in Triton's interpreter, and through its compiler."""

import runpy
import sys
from types import SimpleNamespace

import pytest
import torch

from tests.slayer.comparisons import (
    assert_same_spikes_and_close_grads,
    both_kinds,
    counts_and_grads,
    every_silent_shape,
    every_uneven_shape,
    neuron_spikes_and_grad,
    random_drive,
    small,
)
from tests.slayer.samples import random_batch
from torchevdown.slayer import _fused as fused
from torchevdown.slayer import scale_to_data

triton = pytest.importorskip("triton", reason="Triton is not installed")
POINTERS = {"run_forward": ["*fp32", "*fp32", "*i16"], "run_backward": ["*fp32", "*i16", "*fp32"]}


@pytest.fixture(scope="module")
def interpreted_kernels():
    path = fused._kernels().__file__
    with triton.knobs.runtime.scope():
        triton.knobs.runtime.interpret = True
        return SimpleNamespace(**runpy.run_path(path))


@pytest.fixture
def interpret(interpreted_kernels, monkeypatch):
    """Once called, the CPU's dense tensors go through the kernels. Returns the launches' list."""

    def start():
        launches, launch = [], fused._launch
        monkeypatch.setattr(fused, "_kernels", lambda: interpreted_kernels)
        monkeypatch.setattr(fused, "runs_on", lambda device: True)
        monkeypatch.setattr(fused, "_launch", lambda k, *a: launches.append(k) or launch(k, *a))
        return launches

    return start


@every_uneven_shape
def test_the_kernels_give_the_spikes_and_gradient_of_the_loop(shape, interpret):
    drive, spike_grad = random_drive(shape)
    expected = neuron_spikes_and_grad(drive, spike_grad)
    launches = interpret()
    assert_same_spikes_and_close_grads(neuron_spikes_and_grad(drive, spike_grad), expected, 1e-5)
    assert [kernel.__name__ for kernel in launches] == ["run_forward", "run_backward"]


@every_silent_shape
def test_no_neurons_or_too_few_steps_give_no_spikes(shape, interpret):
    interpret()
    spikes, grad = neuron_spikes_and_grad(torch.full(shape, 999.0), torch.ones(shape))
    assert spikes.shape == grad.shape == shape and not spikes.any() and not grad.any()


def test_strides_and_other_types_change_nothing(interpret):
    drive = random_drive((5, 9, 2))[0].double().transpose(0, 2)
    spike_grad = torch.randn(2, 1, 5, dtype=torch.float64).expand_as(drive)
    expected = neuron_spikes_and_grad(drive, spike_grad)
    interpret()
    actual = neuron_spikes_and_grad(drive, spike_grad)
    assert_same_spikes_and_close_grads(actual, expected, 1e-5)
    assert actual[0].dtype == actual[1].dtype == torch.float64


@both_kinds
@pytest.mark.parametrize("density", [0.3, 0])
def test_a_network_gives_the_results_of_the_sparse_path(kind, density, interpret, monkeypatch):
    monkeypatch.setattr(fused, "BLOCK", 8192)  # the interpreter's cost is by program and step
    size, steps = (35, 3), 14 if density else 3
    network = small(kind, size, steps, dropout=0.1)
    scale_to_data(network, random_batch(size, 14, density=0.3), 0.15)
    batch = random_batch(size, steps, density=density)
    expected = counts_and_grads(network, lambda: network.output_spikes(batch))
    launches = interpret()
    actual = counts_and_grads(network, lambda: network.stack(batch))
    if density:
        assert_same_spikes_and_close_grads(actual, expected, 1e-4)
    else:
        assert not any(result.any() for result in actual)
    assert len(launches) == {"nmnist": 2 + 2, "gesture": 7 + 6}[kind]


@pytest.mark.parametrize("capability", [80, 90])
@pytest.mark.parametrize("name", POINTERS)
def test_the_kernels_compile(name, capability, tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    kernel = getattr(fused._kernels(), name)
    types = [*POINTERS[name], "i32", "i32", "i32", "constexpr"]
    signature = dict(zip(kernel.arg_names, types, strict=True))
    source = triton.compiler.ASTSource(kernel, signature, {"block": fused.BLOCK})
    target = triton.backends.compiler.GPUTarget("cuda", capability, 32)
    code = triton.compile(source, target=target, options={"enable_fp_fusion": True}).asm
    assert f".target sm_{capability}" in code["ptx"] and code["cubin"].startswith(b"\x7fELF")
    offsets = [line for line in code["ttir"].splitlines() if "tt.addptr" in line]
    assert offsets and all("xi64>" in line for line in offsets)  # a batch can pass 2**31 values


def test_without_triton_one_line_says_what_would_be_faster(monkeypatch):
    monkeypatch.delattr(sys.modules["torchevdown._kernels.slayer"], "gpu", raising=False)
    monkeypatch.delitem(sys.modules, "torchevdown._kernels.slayer.gpu", raising=False)
    monkeypatch.setitem(sys.modules, "triton", None)
    fused._launches_on.cache_clear()
    with pytest.warns(UserWarning, match="pip install triton.*ModuleNotFoundError") as caught:
        assert not any(fused._launches_on(torch.device("cpu")) for _ in range(2))
    assert len(caught) == 1 and "\n" not in str(caught[0].message)
    fused._launches_on.cache_clear()


def test_a_device_on_which_the_kernels_launch_is_served(interpret):
    launches = interpret()
    assert fused._launches_on.__wrapped__(torch.device("cpu")) and len(launches) == 2
