"""Sparse features as the models see them: rare columns weigh more, and each row has length 1."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from stages.core.runtime.feature_rows import Matrix


def weighed(rows: Matrix, scales: np.ndarray, centres: np.ndarray | None = None) -> csr_array:
    """Only the values other than 0 are centred."""
    rows = Matrix.of_nonzeros(rows.dense()) if rows.is_dense else rows
    values = rows.values if centres is None else rows.values - centres[rows.columns]
    return as_scipy(replace(rows, values=values * scales[rows.columns]).with_unit_rows())


def as_scipy(rows: Matrix) -> csr_array:
    return csr_array((rows.values, rows.columns, rows.starts), (len(rows), rows.width))
