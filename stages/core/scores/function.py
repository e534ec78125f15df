"""What a score function is. Training, evaluation and prediction ask it, and never its name.

An operator turns an anchor node and a relation's operand into a query, and a candidate scores
`query . candidate`. A distance also subtracts half the candidate's squared length, which differs
from minus half the squared distance only by a constant for each query.
"""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from numba import types

from stages.core.graph.model import Model
from stages.core.runtime.errors import InputError, clip
from stages.core.runtime.indirect import Interface
from stages.core.runtime.jit import lean_kernel
from stages.core.runtime.simd import LANES, load, store
from stages.core.scores.functions import NAMES

# A torch tensor. Only its methods are used here, since importing torch takes seconds.
Tensor = Any

# How the CPU's engine calls a score function's kernels.
_MATRIX, _ROWS = types.float32[:, ::1], types.int32[::1]
MAKE_QUERIES = Interface(types.boolean, _MATRIX, _MATRIX, _ROWS, _MATRIX)
ADD_GRADIENTS = Interface(types.boolean, _MATRIX, _MATRIX, _ROWS, _MATRIX, _MATRIX, _MATRIX)
GATHER_OPERANDS = Interface(_MATRIX, _ROWS, _MATRIX)
CARRY_GRADIENTS = Interface(_MATRIX, _MATRIX, _MATRIX)


class Operator(NamedTuple):
    """Two numba kernels, and their forms for torch.

    `make_queries(inverse, anchors, table, rows, out)` sets `out[i]` from `anchors[i]` and
    `table[rows[i]]`. With `inverse` the anchor is inverted first: from a head and a tail, that
    gives the query whose candidates are relations.
    `add_gradients(inverse, anchors, table, rows, d_queries, d_anchors, d_table)` carries the
    queries' gradients back.
    """

    make_queries: Callable[..., None]
    add_gradients: Callable[..., None]
    torch_queries: Callable[[Tensor, Tensor], Tensor]
    torch_gradients: Callable[[Tensor, Tensor, Tensor], tuple[Tensor, Tensor]]
    torch_invert: Callable[[Tensor], Tensor]


@lean_kernel
def _gather_as_they_are(learned: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    width = learned.shape[1]
    for i in range(len(rows)):
        for k in range(0, width, LANES):
            store(out[i], k, width, load(learned[rows[i]], k, width))


@lean_kernel
def _carry_as_they_are(operands: np.ndarray, d_operands: np.ndarray, out: np.ndarray) -> None:
    width = out.shape[1]
    for i in range(len(operands)):
        for k in range(0, width, LANES):
            store(out[i], k, width, load(d_operands[i], k, width))


class RelationForm(NamedTuple):
    """What is learned for a relation, and how it becomes an operand. By default it is one.

    Training calls two kernels. `gather_operands(learned, rows, out)` makes the operands of `rows`,
    and `carry_gradients(operands, d_operands, out)` gives the gradients of what is learned.
    """

    width: Callable[[int], int] = lambda dim: dim
    start_scale: float = 1e-3
    operands: Callable[[np.ndarray], np.ndarray] = lambda learned: learned
    gather_operands: Callable[..., None] = _gather_as_they_are
    carry_gradients: Callable[..., None] = _carry_as_they_are
    torch_operands: Callable[[Tensor], Tensor] = lambda learned: learned
    torch_gradients: Callable[[Tensor, Tensor], Tensor] = lambda _, d_operands: d_operands


@dataclass(frozen=True)
class ScoreFunction:
    """`paired` vectors are complex: the real parts, then the imaginary.

    A `start_scale` is the standard deviation of the noise that training starts from. `n3` is the
    default penalty, from which `--n3 auto` adapts, and `lr_factor` multiplies the default rate.
    """

    operator: Operator
    distance: bool = False
    paired: bool = False
    relation: RelationForm = RelationForm()  # noqa: RUF009
    start_scale: float = 1e-3
    n3: float = 0.05
    adapts_n3: bool = True
    lr_factor: float = 1.0
    # A further factor on a graph with few edges a node.
    sparse_lr_factor: float = 1.0

    @property
    def has_relations(self) -> bool:
        return self.relation.width(2) > 0

    def candidate_offsets(self, candidates: np.ndarray) -> np.ndarray:
        """What each candidate adds to its product with a query."""
        if self.distance:
            return squared_lengths(candidates) * np.float32(-0.5)
        return np.zeros(len(candidates), np.float32)

    def pair_scores(self, queries: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        """The score that users see, row by row: the product, or minus the distance."""
        queries = queries.astype(np.float64)
        if self.distance:
            return -np.sqrt(squared_lengths(queries - candidates))
        return (queries * candidates).sum(axis=1)


def squared_lengths(vectors: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", vectors, vectors)


def score_function(name: str) -> ScoreFunction:
    if name not in NAMES:
        raise InputError(f"this gemb has no score function {clip(name)}: upgrade gemb")
    return import_module(f"stages.core.scores.functions.{name}").FUNCTION


def score_of(model: Model) -> ScoreFunction:
    return score_function(model.artifact.meta["score"])
