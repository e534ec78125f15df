"""A sparse matrix times a table, in torch: for means over neighbours, and for sparse features."""

from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn import functional


def mean_matrix(starts: np.ndarray, sources: np.ndarray, nodes: int) -> csr_array:
    """A node with no neighbour gets zeros."""
    counts = np.diff(starts)
    shares = (1 / np.maximum(counts, 1)).astype(np.float32).repeat(counts)
    return csr_array((shares, sources[: starts[-1]], starts), (len(counts), nodes))


def product(matrix: csr_array, table: Tensor) -> Tensor:
    return _Product.apply(matrix, table.float())


class _Product(torch.autograd.Function):
    """The gradient is a product with the transpose, which is far quicker than torch's own way."""

    @staticmethod
    def forward(context: Any, matrix: csr_array, table: Tensor) -> Tensor:
        context.matrix = matrix
        return _multiply(matrix, table)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[None, Tensor]:
        return None, _multiply(context.matrix.T.tocsr(), gradients[0])


def _multiply(matrix: csr_array, table: Tensor) -> Tensor:
    arrays = matrix.indptr, matrix.indices, matrix.data
    starts, columns, values = (torch.from_numpy(each).to(table.device) for each in arrays)
    return functional.embedding_bag(
        columns,
        table.detach().contiguous(),
        starts,
        mode="sum",
        per_sample_weights=values,
        include_last_offset=True,
    )
