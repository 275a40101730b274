import numpy as np
import pytest
import torch

from tests.recordings import DATA, needs_data
from tests.slayer.samples import cosine, plain_neuron
from torchevdown.slayer import Dense, loihi_neuron, loihi_voltage, run_sparse


def response(steps):
    k = np.arange(steps)
    return 64 * np.convolve(0.75**k, (31 / 32) ** k)[:steps]


def plain_drive_grad(drive, output_grad, eps):
    voltage = np.array(plain_neuron(drive.tolist())[1])
    rho = np.exp(-abs(voltage - 5120) / 5120) / 5120 / 195
    error = np.append(rho * np.append(output_grad[1:], 0), np.zeros(len(eps)))
    return [0, *(eps @ error[t : t + len(eps)] for t in range(1, len(drive)))]


@pytest.mark.parametrize("scale", [3.7, 40, 30_000])
def test_spikes_and_voltages_are_those_of_a_plain_integer_loop(scale):
    drive = torch.randn(1, 200, 12) * scale
    spikes, voltages = loihi_neuron(drive), loihi_voltage(drive)
    assert spikes.any()
    for n in range(12):
        expected = plain_neuron(drive[0, :, n].tolist())
        assert (spikes[0, :, n].tolist(), voltages[0, :, n].tolist()) == expected


def test_an_enormous_negative_drive_does_not_wrap_round_into_spikes():
    layer = Dense((1, 1, 1), 1)
    layer.weight.data.fill_(-1e9)
    assert not layer(torch.ones(1, 400, 1)).any()
    assert not run_sparse([layer], torch.ones(1, 400, 1)).any()


def test_backward_is_the_plain_sum_over_the_response():
    drive, output_grad = (torch.randn(1, 150, 6) * 9).requires_grad_(), torch.randn(1, 150, 6)
    loihi_neuron(drive).backward(output_grad)
    for n in range(6):
        expected = plain_drive_grad(drive[0, :, n], output_grad[0, :, n].numpy(), response(150))
        np.testing.assert_allclose(drive.grad[0, :, n], expected, atol=2e-3 * max(np.abs(expected)))


def test_sparse_weight_gradient_agrees_with_the_chips_rounded_response():
    eps = np.trim_zeros(np.array(plain_neuron([0, 2] + [0] * 200)[1][1:])) / 2
    assert (eps.max(), eps.sum()) == (195, 7070.5)
    layer, spikes = Dense((1, 1, 40), 8), (torch.rand(1, 200, 40) < 0.05).float()
    errors = torch.randn(8).expand(1, 200, 8)
    run_sparse([layer], spikes).backward(errors)
    drive = spikes[0] @ (2 * (layer.weight.detach()[0, 0] / 2).round())
    grads = [plain_drive_grad(drive[:, n], errors[0, :, n].numpy(), eps) for n in range(8)]
    assert cosine(layer.weight.grad, spikes[0].T.double() @ torch.tensor(grads).T) > 0.996


@needs_data
@pytest.mark.parametrize(
    "run", [lambda layer, x: layer(x), lambda layer, x: run_sparse([layer], x)]
)
def test_the_loihi_recording_is_reproduced_exactly(run):
    def read(name):
        return np.loadtxt(DATA / "slayer" / "loihi" / f"{name}.txt", ndmin=2)

    rows = read("spikeIn")
    times, ids = rows[np.round(10 * rows[:, 0]) + 49 < 500].T
    spikes = torch.zeros(1, 500, 250)
    spikes[0, np.round(10 * times).astype(int) + 49, ids.astype(int) - 1] = 1
    for weights, name, trace, neuron in (
        ("w1learned", "Hidden", "HiddenVoltage24", 24),
        ("w2learned", "Output", "OutputVoltage", 0),
    ):
        weight = torch.tensor(2 * np.round(2 * read(weights).T), dtype=torch.float32)
        layer = Dense((1, 1, len(weight)), weight.shape[1])
        layer.weight.data[0, 0] = weight
        recorded = read(f"loihi{trace}")[0].tolist()
        assert loihi_voltage(spikes @ weight)[0, : len(recorded), neuron].tolist() == recorded
        spikes = run(layer, spikes).detach()
        assert spikes[0].T.nonzero().tolist() == sorted(read(f"loihi{name}Spikes").tolist())
