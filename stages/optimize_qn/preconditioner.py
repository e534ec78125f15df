"""Scaled weights in which the objective curves about equally in every direction."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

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
        """The scaling for a Hessian of `strength` times these moments, plus the penalty."""
        centres = self.moments.centres(objective.intercept)
        spreads = strength * self.moments.spreads(centres)
        factors = inverse_roots(spreads + objective.l2)
        if self.products is not None and not diagonal:
            factors = _whitening(strength * self.products, centres, spreads, factors, objective.l2)
        intercept_factor = objective.intercept * (strength * self.moments.mass) ** -0.5
        return Scaling(objective, centres, factors, intercept_factor)

    def full_scaling(self, objective: Objective, hessian: np.ndarray) -> Scaling:
        """The scaling for a multinomial loss's whole Hessian, at these moments' centres."""
        centres = self.moments.centres(objective.intercept)
        spreads = np.append(self.moments.spreads(centres), self.moments.mass)[:, None]
        diagonal = hessian.diagonal().reshape(objective.shapes[0])
        # The sample may have missed a rare feature, and a class may have no curvature left.
        missed = 2 * diagonal.mean(axis=1, keepdims=True) < spreads
        diagonal = np.maximum(diagonal, np.where(missed, spreads, _FLATTEST * spreads))
        diagonal[:-1] += objective.l2
        np.fill_diagonal(hessian, diagonal.ravel())
        factors = inverse_roots(diagonal)
        factors[-1] *= objective.intercept
        mixing = _inverse_root(hessian, factors.ravel())
        return _FullScaling(objective, centres, np.ones(len(centres)), objective.intercept, mixing)


@dataclass(frozen=True)
class _FullScaling(Scaling):
    """A scaling that also mixes the weights of different classes."""

    mixing: np.ndarray

    def weights(self, scaled: np.ndarray) -> np.ndarray:
        return super().weights(self.mixing @ scaled)

    def gradient(self, plain: np.ndarray) -> np.ndarray:
        return super().gradient(plain) @ self.mixing


def centred(products: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The products of the features less their centres, and of the constant feature."""
    shift = np.append(centres, 0)
    products = products - np.outer(shift, products[-1])
    products -= np.outer(products[:, -1], shift)
    return products


def _whitening(
    products: np.ndarray, centres: np.ndarray, spreads: np.ndarray, factors: np.ndarray, l2: float
) -> np.ndarray:
    hessian = centred(products, centres)[:-1, :-1]
    # A sample of the rows may have missed a rare feature, which the exact spreads include.
    diagonal = hessian.diagonal()
    np.fill_diagonal(hessian, np.where(2 * diagonal < spreads, spreads, diagonal) + l2)
    return _inverse_root(hessian, factors)


def _inverse_root(hessian: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """`factors` bring the diagonal near 1. This overwrites `hessian`."""
    hessian *= factors
    hessian *= factors[:, None]
    ridge = _FLATTEST
    while True:
        # It is symmetric, and LAPACK works in place on the transpose of a C array.
        trial = hessian.copy().T
        np.fill_diagonal(trial, hessian.diagonal() + ridge)
        root, failed = lapack.dpotrf(trial, overwrite_a=True)
        if not failed:
            return factors[:, None] * lapack.dtrtri(root, overwrite_c=True)[0]
        # Features with huge offsets leave the products short of digits.
        ridge *= 100
