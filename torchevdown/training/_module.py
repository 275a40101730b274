"""The LightningModule."""

import math
from typing import Any, NamedTuple

import lightning
import torch

from torchevdown._downscalers import LIFPool
from torchevdown.slayer import Network
from torchevdown.slayer._loss import LOSS_SCALE
from torchevdown.training._budget import BudgetedLayer
from torchevdown.training._classifier import Classifier
from torchevdown.training._data_module import Batch, is_learned
from torchevdown.training._encoding import Inputs, encoder_for

_WARM_UP = 0.1  # of the steps


class Outcome(NamedTuple):
    """Of one sample."""

    label: int
    prediction: int
    loss: float
    events_in: int
    events_out: int


def accuracy(outcomes: list[Outcome]) -> float:
    return sum(outcome.label == outcome.prediction for outcome in outcomes) / len(outcomes)


class TrainingModule(lightning.LightningModule):
    """Trains a `Classifier` with Adam, at rates that fall to zero along a cosine.

    Args:
        learning_rate: For SLAYER, a share of each layer's spread of weights, which suits any event
            density. For a network on frames, Adam's own rate, reached after a short warm-up.
        downscaler_rate: For the parameters of a learned downscaler.
        keep: The share of the events that a learned downscaler is held to.
        weight_decay: AdamW's, for a network on frames.
    """

    def __init__(
        self,
        classifier: Classifier,
        learning_rate: float,
        seed: int = 0,
        downscaler_rate: float = 0.015,
        keep: float | None = None,
        weight_decay: float = 0.0,
    ) -> None:
        super().__init__()
        self.classifier = classifier.train()
        self._rates, self._seed = (learning_rate, downscaler_rate), seed
        self._weight_decay = weight_decay
        self._is_slayer = isinstance(classifier.network, Network)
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
        weights, rate = list(self.classifier.network.parameters()), self._rates[0]
        if self._is_slayer:
            groups = [{"params": [w], "peak": rate * w.std().item()} for w in weights]
        else:
            groups = [{"params": weights, "peak": rate, "weight_decay": self._weight_decay}]
        if self._budget and (shaping := self._budget.shaping_parameters()):
            groups.append({"params": shaping, "peak": self._rates[1]})
        return torch.optim.AdamW(groups, weight_decay=0, fused=True)

    def on_train_epoch_start(self) -> None:
        # Dropout then follows from the epoch, so a resumed run repeats it.
        torch.manual_seed(hash((self._seed, self.current_epoch, self.global_rank)) % 2**63)

    def training_step(self, batch: Batch) -> torch.Tensor:
        if self._budget is None:
            return self._score("training", batch, batch.inputs)
        assert isinstance(batch.inputs, torch.Tensor)
        counts, price = self._budget.spikes(batch.inputs, self.global_step)
        inputs = encoder_for(self.classifier.network).from_counts(counts)
        return self._score("training", batch, inputs) + price

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        steps = self.trainer.estimated_stepping_batches
        share = (1 + math.cos(math.pi * self.global_step / steps)) / 2
        if not self._is_slayer:
            share *= min(1, (self.global_step + 1) / (_WARM_UP * steps))
        for group in optimizer.param_groups:
            group["lr"] = group["peak"] * share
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
        if self._budget:
            self._budget.sensitivities = checkpoint["budget"]

    def _score(self, split: str, batch: Batch, inputs: Inputs) -> torch.Tensor:
        network = self.classifier.network
        outputs = network(inputs)
        loss = network.loss(outputs, batch.labels)
        columns = batch.numbers, batch.labels, outputs.argmax(1), batch.events_in, batch.events_out
        mean_loss = loss.item() / (LOSS_SCALE if self._is_slayer else 1)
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
