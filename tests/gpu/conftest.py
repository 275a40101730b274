import os

import pytest
import torch


@pytest.fixture
def device():
    """CUDA, unless TORCHEVDOWN_TEST_DEVICE names the CPU, to rehearse the tests themselves."""
    device = torch.device(os.environ.get("TORCHEVDOWN_TEST_DEVICE", "cuda"))
    if device.type == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no CUDA device")
    torch.manual_seed(0)
    return torch.empty(0, device=device).device  # with its index


@pytest.fixture
def cuda(device):
    if device.type != "cuda":
        pytest.skip("this has no meaning without a CUDA device")
    return device
