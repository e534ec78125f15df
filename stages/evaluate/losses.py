"""Whether a model loses to a baseline by more than noise, why, and what to do about it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from stages.core.graph.model import Model
from stages.core.runtime.job import Progress
from stages.core.scores.baselines import Baseline
from stages.core.scores.user_metrics import COLD, EVERYONE, WARM, UserMetrics

_ROUNDING = 1e-9
# A cause is named if it accounts for this share of the gap.
_TELLING_SHARE = 0.25


class Gap(NamedTuple):
    """A metric on which the model is behind a baseline.

    It `is_clear` if the baseline is above the model's interval, and also ahead user by user.
    """

    baseline: str
    metric: str
    own: float
    other: float
    is_clear: bool


@dataclass(frozen=True)
class Contest:
    """The scorers of `metrics` are the model, and then the baselines."""

    model: Model
    metrics: UserMetrics
    baselines: dict[str, Baseline]

    @cached_property
    def _gaps(self) -> list[Gap]:
        """The clear gaps first, those in recall before those in NDCG, and then the widest first."""
        gaps = []
        for metric in self.metrics.names[:2]:
            own = self.metrics.means()[metric]
            for name in sorted(self.baselines, key=lambda name: -self._mean(name, metric)):
                if own < (other := self._mean(name, metric)) - _ROUNDING:
                    is_outside = other > self.metrics.intervals()[metric][1]
                    is_clear = is_outside and self._is_behind(name, metric)
                    gaps.append(Gap(name, metric, own, other, is_clear))
        return sorted(gaps, key=lambda gap: not gap.is_clear)

    @property
    def losses(self) -> list[Gap]:
        """The first clear gap to each baseline."""
        losses: dict[str, Gap] = {}
        for gap in self._gaps:
            if gap.is_clear:
                losses.setdefault(gap.baseline, gap)
        return list(losses.values())

    def tell(self, progress: Progress) -> None:
        if not self._gaps:
            return
        gap = self._gaps[0]
        figures = (
            f"its {gap.metric} is {gap.own:.4g}, and that of "
            f"{self.baselines[gap.baseline].description} is {gap.other:.4g}"
        )
        if gap.is_clear:
            names = " and ".join(loss.baseline for loss in self.losses)
            causes = list(self._causes(gap)) or [self._weakness()]
            progress.warn(f"the model loses to {names}: {figures}. {'. '.join(causes)}")
        else:
            progress.note(
                f"the model is level with {gap.baseline}: {figures}, but {self.metrics.users} "
                "users are too few to tell that gap from noise: hold out more edges to be sure"
            )

    def _causes(self, gap: Gap) -> Iterator[str]:
        metrics, metric = self.metrics, gap.metric
        telling = _TELLING_SHARE * (gap.other - gap.own)
        # Of a log, the model `blend` has what each of these causes is the lack of.
        has_chart, is_log = self.model.chart is not None, self.model.signatures.is_log
        cold_gap = self._mean(gap.baseline, metric, COLD) - metrics.means(0, COLD)[metric]
        if not has_chart and cold_gap * metrics.count(COLD) >= telling * metrics.users:
            remedy = (
                "train with --model blend, which gives them the current chart"
                if is_log
                else "offer them the best-connected nodes, or give their edges to `predict "
                "--with-edges`"
            )
            yield (
                f"{metrics.count(COLD)} of the {metrics.users} users are cold, with no training "
                f"edge, and the model has no list made for them (on the others it has "
                f"{metrics.means(0, WARM)[metric]:.4g} against "
                f"{self._mean(gap.baseline, metric, WARM):.4g}): {remedy}"
            )
            if not self._is_behind(gap.baseline, metric, WARM):
                return
        popular = self._mean("popularity", metric)
        if self.model.is_ranked:
            return
        if gap.baseline == "resource_allocation":
            yield "Vectors blur who shares neighbours: run `gemb train-ranker`, which counts those"
        elif gap.baseline == "own_history" and gap.other - popular >= telling:
            yield (
                f"{metrics.repeated_pairs} of the {metrics.pairs} held-out pairs are repeats, and "
                "vectors do not remember which items a user had: run `gemb train-ranker`, which "
                "does, or judge the model on new pairs, without --repeats"
            )
        elif gap.baseline == "recent_popularity" and gap.other - popular >= telling:
            trend = f"The edges have a trend (plain popularity has only {popular:.4g})"
            if has_chart:
                yield f"{trend}, which the model follows too slowly: train with a short --half-life"
            elif is_log:
                yield f"{trend}, which this model ignores: train with --model blend"
            else:
                yield f"{trend}, which this model ignores: train on the latest edges alone"

    def _weakness(self) -> str:
        """What is left to say where no group of users or pairs accounts for the gap."""
        cause = "It has learnt too little from its users' edges"
        if "order" in self.model.artifact.summary.get("signals", ()):
            return (
                f"{cause}, or it was fitted to foresee what comes next and the held-out edges are "
                "not the latest: split by time, or else train with --half-life off"
            )
        if self.model.chart is not None:
            return f"{cause}: give it more edges a user, or offer the baseline's lists"
        if self.model.signatures.is_log:
            return f"{cause}: train with --model blend, train for longer, or try `gemb tune`"
        return f"{cause}: train for longer, or try `gemb tune`"

    def _number(self, baseline: str) -> int:
        return 1 + list(self.baselines).index(baseline)

    def _mean(self, baseline: str, metric: str, group: slice = EVERYONE) -> float:
        return self.metrics.means(self._number(baseline), group)[metric]

    def _is_behind(self, baseline: str, metric: str, group: slice = EVERYONE) -> bool:
        return self.metrics.lead(self._number(baseline), metric, group)[1] < 0
