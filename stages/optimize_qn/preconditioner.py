"""Scaled weights in which the objective curves about equally in every direction."""

from dataclasses import dataclass

import numpy as np

from stages.core.fitting.objective import Objective
from stages.core.fitting.scaling import Moments, Scaling, inverse_roots
from stages.core.runtime.message import Message

_FLATTEST = 1e-10


@dataclass(frozen=True)
class Curvature:
    """The features' moments and, if they are few, their products, with rows weighted."""

    moments: Moments
    products: np.ndarray | None

    @classmethod
    def of_answers(cls, answers: list[Message]) -> "Curvature | None":
        """None if the answers hold no curvature at all."""
        rows, mass = (sum(each.fields[key] for each in answers) for key in ("rows", "mass"))
        if not mass > 1e-100:
            return None
        first, *others = answers
        sums = {
            key: sum((each.arrays[key] for each in others), array)
            for key, array in first.arrays.items()
        }
        products = sums["products"] / rows if "products" in sums else None
        return cls(Moments.of_sums(mass, sums["moments"], rows), products)

    def scaling(self, objective: Objective, strength: float, diagonal: bool = False) -> Scaling:
        """For a Hessian of `strength` times these moments, plus the penalty."""
        centres = self.moments.centres(objective.intercept)
        spreads = strength * self.moments.spreads(centres)
        factors = inverse_roots(spreads + objective.l2)
        if self.products is not None and not diagonal:
            factors = _whitening(strength * self.products, centres, spreads, factors, objective.l2)
        intercept_factor = objective.intercept * (strength * self.moments.mass) ** -0.5
        return Scaling(objective, centres, factors, intercept_factor)


def centred(products: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The products of the features less their centres, and of the constant feature."""
    shift = np.append(centres, 0)
    products = products - np.outer(shift, products[-1])
    return products - np.outer(products[:, -1], shift)


def _whitening(
    products: np.ndarray, centres: np.ndarray, spreads: np.ndarray, factors: np.ndarray, l2: float
) -> np.ndarray:
    hessian = centred(products, centres)[:-1, :-1]
    # A sample of the rows may have missed a rare feature, which the exact spreads include.
    diagonal = hessian.diagonal()
    np.fill_diagonal(hessian, np.where(2 * diagonal < spreads, spreads, diagonal) + l2)
    hessian *= np.outer(factors, factors)
    ridge = _FLATTEST
    while True:
        try:
            root = np.linalg.cholesky(hessian + ridge * np.eye(len(hessian)), upper=True)
            return factors[:, None] * np.linalg.inv(root)
        except np.linalg.LinAlgError:
            # Features with huge offsets leave the products short of digits.
            ridge *= 100
