import pytest
import torch

from torchevdown.slayer._precision import full_precision


@pytest.mark.parametrize("parent", [torch.backends, torch.backends.cudnn], ids=["all", "cuda"])
def test_an_inherited_tf32_setting_stays_inherited(parent):
    matmul = torch.backends.cuda.matmul
    before, matmul.fp32_precision = matmul.fp32_precision, "none"
    try:
        parent.fp32_precision = "tf32"
        with full_precision(torch.device("cuda")):
            assert matmul.fp32_precision == torch.backends.cudnn.conv.fp32_precision == "ieee"
        assert matmul.fp32_precision == "tf32"
        parent.fp32_precision = "ieee"
        assert matmul.fp32_precision == "ieee"
    finally:
        parent.fp32_precision, matmul.fp32_precision = "none", before
