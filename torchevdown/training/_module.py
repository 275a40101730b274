"""The LightningModule."""

import math
from typing import Any, NamedTuple

import lightning
import torch

from torchevdown.downscalers.lif_pool import LIFPool
from torchevdown.slayer import SpikeBatch
from torchevdown.slayer.loss import LOSS_SCALE
from torchevdown.training._budget import BudgetedLayer
from torchevdown.training._classifier import Classifier
from torchevdown.training._data_module import Batch, is_learned


class Outcome(NamedTuple):
    """Of one sample."""

    label: int
    prediction: int
    loss: float
    events_in: int
    events_out: int


def accuracy(outcomes: list[Outcome]) -> float:
    return sum(outcome.label == outcome.prediction for outcome in outcomes) / len(outcomes)


class FineTuning(lightning.LightningModule):
    """Trains a `Classifier` with Adam, at rates that fall to zero along a cosine.

    Args:
        learning_rate: As a share of each layer's spread of weights, which suits any event density.
        downscaler_rate: For the parameters of a learned downscaler.
        keep: The share of the events that a learned downscaler is held to.
    """

    def __init__(
        self,
        classifier: Classifier,
        learning_rate: float,
        seed: int = 0,
        downscaler_rate: float = 0.015,
        keep: float | None = None,
    ) -> None:
        super().__init__()
        self.classifier = classifier.train()
        self._rates, self._seed = (learning_rate, downscaler_rate), seed
        self._budget = None
        if is_learned(classifier.downscaler):
            if not isinstance(classifier.downscaler, LIFPool):
                raise ValueError("a learned downscaler trains alone, with no first or max_rate")
            if keep is None:
                raise ValueError(
                    "a learned downscaler needs a budget, such as downscaler.keep=0.05"
                )
            self._budget = BudgetedLayer(classifier.downscaler, keep)
        self.history: list[dict[str, float]] = []
        self.test_outcomes: list[Outcome] = []
        self._outcomes: dict[str, dict[int, Outcome]] = {
            "training": {},
            "validation": {},
            "test": {},
        }

    def configure_optimizers(self) -> torch.optim.Optimizer:
        weights = self.classifier.network.parameters()
        groups = [{"params": [w], "peak": self._rates[0] * w.std().item()} for w in weights]
        if self._budget and (shaping := self._budget.shaping_parameters()):
            groups.append({"params": shaping, "peak": self._rates[1]})
        return torch.optim.Adam(groups, fused=True)

    def on_train_epoch_start(self) -> None:
        # Dropout then follows from the epoch, so a resumed run repeats it.
        torch.manual_seed(hash((self._seed, self.current_epoch, self.global_rank)) % 2**63)

    def training_step(self, batch: Batch) -> torch.Tensor:
        if self._budget is None:
            return self._score("training", batch, batch.inputs)
        assert isinstance(batch.inputs, torch.Tensor)
        spikes, price = self._budget.spikes(batch.inputs, self.global_step)
        return self._score("training", batch, spikes) + price

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        done = self.global_step / self.trainer.estimated_stepping_batches
        for group in optimizer.param_groups:
            group["lr"] = group["peak"] * (1 + math.cos(math.pi * done)) / 2
        if self._budget:
            self._budget.hold(self.trainer.strategy.reduce)

    def validation_step(self, batch: Batch) -> None:
        self._score("validation", batch, batch.inputs)

    def test_step(self, batch: Batch) -> None:
        self._score("test", batch, batch.inputs)

    def on_train_epoch_end(self) -> None:
        row: dict[str, float] = {"epoch": self.current_epoch + 1}
        for split in ("training", "validation"):
            if outcomes := self._gather(split):
                row[f"{split}_accuracy"] = accuracy(outcomes)
                row[f"{split}_loss"] = sum(outcome.loss for outcome in outcomes) / len(outcomes)
        self.history.append(row)
        self.log_dict(
            {k: v for k, v in row.items() if "accuracy" in k}, prog_bar=True, sync_dist=True
        )

    def on_test_epoch_end(self) -> None:
        self.test_outcomes = self._gather("test")

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["torchevdown"] = self.classifier.description()
        checkpoint["history"] = self.history
        checkpoint["budget"] = self._budget and self._budget.sensitivities

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.history = checkpoint["history"]
        if self._budget:
            self._budget.sensitivities = checkpoint["budget"]

    def _score(self, split: str, batch: Batch, spikes: SpikeBatch | torch.Tensor) -> torch.Tensor:
        network = self.classifier.network
        counts = network(spikes)
        loss = network.loss(counts, batch.labels)
        columns = batch.numbers, batch.labels, counts.argmax(1), batch.events_in, batch.events_out
        mean_loss = loss.item() / LOSS_SCALE
        for number, label, prediction, *events in torch.stack(columns, 1).tolist():
            self._outcomes[split][number] = Outcome(label, prediction, mean_loss, *events)
        return loss

    def _gather(self, split: str) -> list[Outcome]:
        """By sample number, so a sample that pads another process's share counts once."""
        parts: list[Any] = [self._outcomes[split]] * self.trainer.world_size
        if len(parts) > 1:
            torch.distributed.all_gather_object(parts, self._outcomes[split])
        self._outcomes[split] = {}
        merged = {number: outcome for part in parts for number, outcome in part.items()}
        return [merged[number] for number in sorted(merged)]
