"""The three matrix products of a step on the CPU, in fp32."""

import numpy as np


class Products:
    """fp32 by numpy's BLAS: quicker than torch's on AMD, and it spares the import of torch."""

    def forward(self, queries: np.ndarray, candidates: np.ndarray, scores: np.ndarray) -> None:
        self._queries, self._candidates = queries, candidates
        np.matmul(queries, candidates.T, out=scores)

    def backward(
        self, d_scores: np.ndarray, d_queries: np.ndarray, d_candidates: np.ndarray
    ) -> None:
        """Overwrite the gradients of the last `forward`'s two inputs."""
        np.matmul(d_scores, self._candidates, out=d_queries)
        np.matmul(d_scores.T, self._queries, out=d_candidates)
