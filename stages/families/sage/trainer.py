"""The outer loop of GraphSAGE, and the state that a checkpoint keeps."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from stages.core.runtime.clock import Clock
from stages.core.runtime.errors import GembError
from stages.core.runtime.job import Progress
from stages.core.runtime.message import Message
from stages.core.sampling.requests import Description, Request
from stages.families.common.record import Record, diverged
from stages.families.sage.network import Network
from stages.families.sage.source import Source

_BETAS = 0.9, 0.999
_EPSILON = 1e-8
STORED_SETTINGS = """dim epochs batch_size lr dropout weight_decay own_decay device precision seed
    batch_seed centred"""


@dataclass(frozen=True)
class Settings:
    """`batch_seed` is the sampler's seed, which stored batches have fixed.

    `own_decay` is the weight decay of the weights that a node applies to its own vector.
    `centred` says whether the features' offset columns are centred.
    """

    dim: int
    epochs: int
    batch_size: int
    lr: float
    dropout: float
    weight_decay: float
    own_decay: float
    device: str
    precision: str
    seed: int
    batch_seed: int
    centred: bool


def trial_step(
    description: Description, dim: int, batch: Message, device: str, precision: str
) -> list[np.ndarray]:
    """A new network's loss and gradients, by which `--device auto` checks a GPU."""
    torch.manual_seed(0)
    network = Network(description, dim, dropout=0).to(device)
    with torch.autocast(device, torch.bfloat16, precision == "bf16"):
        loss = network.loss(batch)
    gradients = torch.autograd.grad(loss, list(network.parameters()))
    together = torch.cat([each.flatten() for each in gradients])
    return [each.detach().cpu().numpy() for each in (loss, together)]


class Trainer:
    """In its `record`, an edge is a seed node."""

    def __init__(self, settings: Settings, description: Description, record: Record) -> None:
        self.settings, self.record = settings, record
        self._steps = description.batches_an_epoch(settings.batch_size)
        self._all_seeds = settings.epochs * description.seeds
        if not settings.centred:
            description = replace(description, offset_columns=[])
        torch.manual_seed(settings.seed)
        self.network = Network(description, settings.dim, settings.dropout).to(settings.device)
        self._parameters = list(self.network.parameters())
        # Rows of weights and Adam's two moments. The network's parameters are views of the first.
        flat = nn.utils.parameters_to_vector(self._parameters).detach()
        self.state = torch.stack([flat, 0 * flat, 0 * flat])
        nn.utils.vector_to_parameters(self.state[0], self._parameters)
        self._decay = torch.cat(
            [
                torch.full_like(
                    each,
                    settings.own_decay if name.endswith("own.weight") else settings.weight_decay,
                ).flatten()
                for name, each in self.network.named_parameters()
            ]
        ).detach()
        self._losses = torch.zeros((), dtype=torch.float64, device=settings.device)
        self._counted_at = time.monotonic()

    def run(
        self, source: Source, clock: Clock, checkpoint: Callable[[], None], progress: Progress
    ) -> str:
        """Returns why the run ended. If the sampler fails, the work so far is kept."""
        record, epochs = self.record, self.settings.epochs
        batches, self._counted_at = source.stream(self._requests()), time.monotonic()
        while record.epoch < epochs and clock.share_used < 1:
            asked_at = time.monotonic()
            try:
                batch = next(batches)
            except GembError:
                self._update_record(clock)
                checkpoint()
                raise
            record.io_wait_seconds += time.monotonic() - asked_at
            self._step(batch, clock.share_used)
            progress.advance("training", self._steps_done, epochs * self._steps, "batches")
            if record.step == self._steps:
                self._update_record(clock)
                entry = record.close_epoch()
                if record.epoch % -(-epochs // 20) == 0:
                    progress.note(f"epoch {record.epoch}/{epochs}: loss {entry['loss']:.4f}")
            if clock.checkpoint_due:
                self._update_record(clock)
                checkpoint()
                clock.checkpoint_saved()
        self._update_record(clock)
        return "epochs" if record.epoch >= epochs else "max_time"

    @property
    def _steps_done(self) -> int:
        return self.record.epoch * self._steps + self.record.step

    def _requests(self) -> Iterator[Request]:
        settings = self.settings
        for number in range(self._steps_done, settings.epochs * self._steps):
            epoch, index = divmod(number, self._steps)
            yield Request("train", index, epoch, settings.batch_seed, settings.batch_size)

    def _step(self, batch: Message, time_used: float) -> None:
        settings, record = self.settings, self.record
        address = np.random.SeedSequence([settings.seed, self._steps_done]).generate_state(1)
        torch.manual_seed(int(address[0]))
        with torch.autocast(settings.device, torch.bfloat16, settings.precision == "bf16"):
            loss = self.network.loss(batch)
        gradient = torch.cat(
            [each.flatten() for each in torch.autograd.grad(loss, self._parameters)]
        )
        share = record.rate_share(record.edges_done, self._all_seeds, time_used)
        self._adam(gradient, settings.lr * share, self._steps_done + 1)
        seeds = len(batch.arrays["targets"]) // (1 if self.network.head else 2)
        # A record's loss is for a query, of which it counts two to an edge.
        self._losses += 2 * seeds * loss.detach()
        record.step += 1
        record.edges_done += seeds
        record.epoch_edges += seeds
        record.bytes_moved += batch.nbytes

    def _adam(self, gradient: Tensor, rate: float, step: int) -> None:
        """Adam is written out, since `torch.optim.Adam` adds over a second to a run's start."""
        weights, means, squares = self.state
        gradient.addcmul_(weights, self._decay)
        means.lerp_(gradient, 1 - _BETAS[0])
        squares.lerp_(gradient.square_(), 1 - _BETAS[1])
        sizes = (squares / (1 - _BETAS[1] ** step)).sqrt_().add_(_EPSILON)
        weights.addcdiv_(means, sizes, value=-rate / (1 - _BETAS[0] ** step))

    def _update_record(self, clock: Clock) -> None:
        """Only this step waits for the device."""
        record, loss, now = self.record, float(self._losses), time.monotonic()
        if not math.isfinite(loss):
            raise diverged(f"the loss became {loss}", self.settings.lr)
        self._losses.zero_()
        record.epoch_loss += loss
        record.train_seconds += now - self._counted_at
        record.clock_seconds, self._counted_at = clock.elapsed, now
