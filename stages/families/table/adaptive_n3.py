"""`--n3 auto`: move the penalty within the run, until the scores of held-back edges are calibrated.

Too much N3 shrinks the scores, so that a factor above 1 on all of them would lower the loss of
unseen edges. Too little makes that factor small. docs/training.md says how the aim was chosen.
"""

from dataclasses import dataclass

import numpy as np

from stages.core.graph.graph import Graph
from stages.core.runtime.mpi.group import ALONE, ProcessGroup
from stages.core.runtime.threads import Team
from stages.families.common.record import Record
from stages.families.table.probe import MAX_CANDIDATES, Probe, TakeRows
from stages.families.table.settings import Settings

_AIM = 1.3
# The factor grows about as the fifth root of N3, and lags: so a move is 40% of what would be due.
_GAIN = 2.0
_MAX_MOVE = 1.6
_LIMITS = 0.003, 0.3
# The shares of the run at which N3 moves. After the last, the held-back edges train too.
_MOMENTS = np.linspace(0.15, 0.6, 10)
MIN_EPOCHS = 3
_PROBE_EDGES = 16, 1000
_MAX_SHARE_OF_EDGES = 0.04
_SHARE_OF_WORK = 0.05


def probe_size(graph: Graph, settings: Settings) -> int:
    """The count of edges to hold back: 0 if the run is too short, or the graph too small."""
    edges = graph.edge_count("train")
    work = settings.epochs * edges * settings.flops_per_edge(graph)
    cost = len(_MOMENTS) * 4 * settings.dim * min(max(graph.layout.sizes), MAX_CANDIDATES)
    size = int(min(_SHARE_OF_WORK * work / cost, _MAX_SHARE_OF_EDGES * edges, _PROBE_EDGES[1]))
    return size if size >= _PROBE_EDGES[0] and settings.epochs >= MIN_EPOCHS else 0


@dataclass
class AdaptiveN3:
    """All that changes is in the record, so a resumed run adapts N3 as an unbroken one."""

    probe: Probe
    settings: Settings
    record: Record
    team: Team
    group: ProcessGroup = ALONE

    def is_due(self, share_done: float) -> bool:
        return not self.is_over and share_done >= _MOMENTS[self.record.n3_moves]

    @property
    def is_over(self) -> bool:
        return self.record.n3_moves >= len(_MOMENTS) or not len(self.probe.edges)

    def move(self, share_done: float, take: TakeRows, relations: np.ndarray) -> None:
        record = self.record
        assert record.n3
        score = self.settings.score
        scale = self.probe.best_scale(_AIM, score, take, relations, self.team, self.group)
        factor = np.clip(np.exp(_GAIN * np.clip(1 - scale / _AIM, -1, 1)), 1 / _MAX_MOVE, _MAX_MOVE)
        record.n3 = float(f"{np.clip(record.n3 * factor, *_LIMITS):.3g}")
        record.n3_moves = int(_MOMENTS.searchsorted(share_done, "right"))
