"""Training a classifier on downscaled events, with Lightning and Hydra."""

from torchevdown.training._checkpoints import load_checkpoint, load_downscaler
from torchevdown.training._classifier import Classifier
from torchevdown.training._cnn import CNN

__all__ = ["CNN", "Classifier", "load_checkpoint", "load_downscaler"]
