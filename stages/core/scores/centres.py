"""The centres around which the nodes of each type start, and towards which N3 pulls them.

Negatives of other types would teach a type's nodes a common part, in which a query finds what is
popular. Within types nothing teaches that, so it is given, and the penalty leaves it alone.
"""

from collections.abc import Sequence

import numpy as np


def type_centres(names: Sequence[str], dim: int, spread: float, seed: int | None) -> np.ndarray:
    """A row for each type. It follows the type's name, so it holds from night to night."""
    if seed is None:
        return np.zeros((len(names), dim), np.float32)
    generators = (np.random.default_rng([seed, *name.encode()]) for name in names)
    return np.float32(spread) * np.stack(
        [each.standard_normal(dim, np.float32) for each in generators]
    )
