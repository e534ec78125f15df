"""The outer loop of GraphSAGE, and the state that a checkpoint keeps."""

import math
import time
from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor, nn

from stages.core.runtime.clock import Clock
from stages.core.runtime.errors import GembError
from stages.core.runtime.job import Progress
from stages.core.runtime.message import Message
from stages.core.sampling.requests import Description, Request
from stages.core.scores.label_validation import Verdict
from stages.families.common.record import DivergedError, Record, diverged
from stages.families.sage.labels import Labels
from stages.families.sage.network import Network
from stages.families.sage.options import SageOptions
from stages.families.sage.settings import Settings
from stages.families.sage.source import Source

_BETAS = 0.9, 0.999
_EPSILON = 1e-8


def trial_step(
    description: Description,
    settings: Settings,
    labels: Labels | None,
    batch: Message,
    device: str,
    precision: str,
) -> list[np.ndarray]:
    """A new network's loss and gradients, by which `--device auto` checks a GPU."""
    torch.manual_seed(0)
    network = Network(description, settings, labels).to(device).eval()
    with torch.autocast(device, torch.bfloat16, precision == "bf16"):
        loss = network.loss(batch)
    gradients = torch.autograd.grad(loss, list(network.parameters()))
    together = torch.cat([each.flatten() for each in gradients])
    return [each.detach().cpu().numpy() for each in (loss, together)]


class Trainer:
    """In its `record`, an edge is a seed node. `best` has the weights of the `best_epoch`."""

    def __init__(
        self, settings: Settings, description: Description, labels: Labels | None, record: Record
    ) -> None:
        self.settings, self.record, self._labels = settings, record, labels
        self.best: Tensor | None = None
        self.judge, self.validation_bytes = labels.judge if labels else None, 0
        self._valid_batches = description.batches_an_epoch(settings.batch_size, "valid")
        self._steps = description.batches_an_epoch(settings.batch_size)
        self._all_seeds = settings.epochs * description.seeds
        torch.manual_seed(settings.seed)
        self.network = Network(description, settings, labels).to(settings.device)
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
        self,
        source: Source,
        options: SageOptions,
        clock: Clock,
        checkpoint: Callable[[], None],
    ) -> str:
        """Returns why the run ended. If the sampler fails, the work so far is kept."""
        record, epochs, progress = self.record, self.settings.epochs, clock.job.progress
        batches, self._counted_at = source.stream(self._requests()), time.monotonic()
        while not (ended_by := self._end(options, clock)):
            try:
                if record.step < self._steps:
                    asked_at, batch = time.monotonic(), next(batches)
                    record.io_wait_seconds += time.monotonic() - asked_at
                    self._step(batch, clock.share_used)
                if record.step == self._steps:
                    self._update_record(clock)
                    self._close_epoch(source, options, progress)
            except DivergedError:
                raise
            except GembError:
                self._update_record(clock)
                checkpoint()
                raise
            progress.advance("training", self._steps_done, epochs * self._steps, "batches")
            if clock.checkpoint_due:
                self._update_record(clock)
                checkpoint()
                clock.checkpoint_saved()
        self._update_record(clock)
        return ended_by

    def _end(self, options: SageOptions, clock: Clock) -> str | None:
        record = self.record
        if record.epoch >= self.settings.epochs:
            return "epochs"
        if options.patience and record.epoch - (record.best_epoch or math.inf) >= options.patience:
            return "patience"
        return "max_time" if clock.share_used >= 1 else None

    def _close_epoch(self, source: Source, options: SageOptions, progress: Progress) -> None:
        record, epochs = self.record, self.settings.epochs
        verdict = self.validate(source) if options.validate or options.patience else None
        entry = record.close_epoch()
        line = f"epoch {record.epoch}/{epochs}: loss {entry['loss']:.4f}"
        if verdict and (judge := self.judge):
            entry[f"valid_{judge.loss}"] = -verdict.tie_breaker
            entry[f"valid_{judge.metric}"] = verdict.figure
            line += f", validation {judge.metric} {verdict.figure:.4f}"
            best = record.history[record.best_epoch - 1] if record.best_epoch else None
            is_best = not best or verdict[:2] > (record.best_mrr, -best[f"valid_{judge.loss}"])
            if options.patience and is_best:
                record.best_epoch, record.best_mrr = record.epoch, verdict.merit
                self.best = self.state[0].clone()
        if record.epoch % -(-epochs // 20) == 0:
            progress.note(line)

    def validate(self, source: Source) -> Verdict | None:
        """The neighbours are the same each time, so that epochs can be compared."""
        if not (labels := self._labels) or not labels.judge:
            return None
        seed, size = self.settings.batch_seed, self.settings.batch_size
        requests = (Request("valid", index, 0, seed, size) for index in range(self._valid_batches))
        scores, values = [], []
        self.network.eval()
        with torch.no_grad():
            for batch in source.stream(requests):
                scores.append(self.network.scores(batch).cpu().numpy())
                values.append(labels.values(batch, "valid"))
                self.validation_bytes += batch.nbytes
        self.network.train()
        if not np.isfinite(joined := np.concatenate(scores)).all():
            raise diverged("a score overflowed", self.settings.lr)
        return labels.judge.verdict(joined, np.concatenate(values))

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
