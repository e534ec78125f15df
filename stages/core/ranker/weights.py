"""All that a ranker has fitted, as a RANKED model stores it."""

from dataclasses import dataclass, replace

import numpy as np

from stages.core.graph.graph import Vocabulary
from stages.core.ranker.calibration import Calibration
from stages.core.ranker.features import DEGREE, KNOWN
from stages.core.ranker.network import Network

_OWN = ("standard", "rows", "counts")


@dataclass(frozen=True)
class Weights:
    """`standard` has each feature's mean and deviation.

    For each row of the relation table, `rows` has its row in the network, and `counts` the mean
    logarithm of its queries' counts of answers.
    """

    standard: np.ndarray
    rows: np.ndarray
    counts: np.ndarray
    network: Network
    calibration: Calibration

    @classmethod
    def of(cls, model: Vocabulary) -> "Weights":
        def read(names: tuple[str, ...]) -> list[np.ndarray]:
            return [model.read_whole(key_of(name)) for name in names]

        standard, rows, counts = read(_OWN)
        network, calibration = (each._make(read(each._fields)) for each in (Network, Calibration))
        return cls(standard, rows, counts, network, calibration)  # type: ignore[arg-type]

    def arrays(self) -> dict[str, np.ndarray]:
        named = {name: getattr(self, name) for name in _OWN}
        named |= self.network._asdict() | self.calibration._asdict()
        return {key_of(name): array for name, array in named.items()}

    def for_relations(self, earlier: np.ndarray) -> "Weights":
        """`earlier` has each relation's row in these weights' graph, or -1 if it is new."""
        rows, counts = np.append(self.rows, 0), np.append(self.counts, self.counts.mean())
        return replace(self, rows=rows[earlier], counts=counts[earlier])

    def standardised(self, features: np.ndarray) -> np.ndarray:
        return standardised(features, self.standard)

    def sizes(self, features: np.ndarray, relations: np.ndarray) -> np.ndarray:
        """What tells how many answers each query has, from its standardised features."""
        return np.column_stack([features[:, -1, [KNOWN, DEGREE]], self.counts[relations]])


def standardised(features: np.ndarray, standard: np.ndarray) -> np.ndarray:
    return (features - standard[0]) / standard[1]


def key_of(name: str) -> str:
    return "ranker-" + name.replace("_", "-")
