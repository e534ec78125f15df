"""The step's products in bf16, which torch runs on AMX or AVX512-BF16 units where they exist."""

import numpy as np
import torch

from stages.train_embeddings.table.cpu.products import Products


class Bf16Products(Products):
    def __init__(self) -> None:
        self._store: dict[str, torch.Tensor] = {}

    def forward(self, queries: np.ndarray, candidates: np.ndarray, scores: np.ndarray) -> None:
        # OpenMP keeps this count for each thread, and ours are already one to a core.
        if torch.get_num_threads() != 1:
            torch.set_num_threads(1)
        self._half_queries = self._round("queries", queries)
        self._half_candidates = self._round("candidates", candidates)
        self._multiply(self._half_queries, self._half_candidates.T, "scores", scores)

    def backward(
        self, d_scores: np.ndarray, d_queries: np.ndarray, d_candidates: np.ndarray
    ) -> None:
        gradients = self._round("scores", d_scores)
        self._multiply(gradients, self._half_candidates, "gradient", d_queries)
        self._multiply(gradients.T, self._half_queries, "gradient", d_candidates)

    def _like(self, name: str, array: np.ndarray) -> torch.Tensor:
        if name not in self._store or len(self._store[name]) < array.size:
            self._store[name] = torch.empty(array.size, dtype=torch.bfloat16)
        return self._store[name][: array.size].view(array.shape)

    def _round(self, name: str, array: np.ndarray) -> torch.Tensor:
        return self._like(name, array).copy_(torch.from_numpy(array))

    def _multiply(
        self, left: torch.Tensor, right: torch.Tensor, name: str, out: np.ndarray
    ) -> None:
        torch.from_numpy(out).copy_(torch.mm(left, right, out=self._like(name, out)))
