"""Fine-tuning a SLAYER classifier on downscaled events, with Lightning and Hydra."""

from torchevdown.training._classifier import Classifier, load_checkpoint

__all__ = ["Classifier", "load_checkpoint"]
