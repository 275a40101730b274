"""norse 1.1 decorates four functions with `torch.jit.script`, which torch 2.16 no longer has."""

from unittest import mock

import torch

with mock.patch.object(torch.jit, "script", lambda function: function, create=True):
    import norse.torch as norse

__all__ = ["norse"]
