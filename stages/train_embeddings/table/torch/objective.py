"""The loss of `objective.py` and its closed-form gradient, in torch, for a whole batch at once.

Every shape is fixed and nothing reads a value on the host, so a CUDA graph can replay a step.
Tensors have a first axis of chunks. Padding has a weight of 0, or a correction of minus infinity.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from stages.train_embeddings.table.settings import Settings


class Inputs(NamedTuple):
    """`ids` lists each side's negatives, then the heads, then the tails."""

    ids: Tensor
    corrections: Tensor
    relations: Tensor
    weights: Tensor
    turns: Tensor
    lr: Tensor


def _conjugate(x: Tensor) -> Tensor:
    real, imaginary = x.chunk(2, -1)
    return torch.cat([real, -imaginary], -1)


def _product(x: Tensor, y: Tensor) -> Tensor:
    (a, b), (c, d) = x.chunk(2, -1), y.chunk(2, -1)
    return torch.cat([a * c - b * d, a * d + b * c], -1)


def _swap_ends(x: Tensor) -> Tensor:
    return x.roll(x.shape[1] // 2, 1)


class TorchObjective:
    def __init__(self, settings: Settings, negative_counts: list[int], reverse_offset: int) -> None:
        self._settings, self._counts, self._offset = settings, negative_counts, reverse_offset
        self._model = settings.model
        self._shrink = float(settings.model == "transe")
        self._dtype = torch.bfloat16 if settings.precision == "bf16" else torch.float32

    def __call__(
        self, inputs: Inputs, nodes: Tensor, relations: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The loss, and the gradients of `nodes` and of the whole table of `relations`."""
        first_end, edges = sum(self._counts), inputs.weights.shape[1]
        ends, end_ids = nodes[:, first_end:], inputs.ids[:, first_end:]
        weights = inputs.weights.repeat(1, 2)
        used = torch.cat([inputs.relations, inputs.relations + self._offset], 1)
        operands = relations[used]
        node_loss, d_ends = self._n3(ends, 2 * self._settings.n3 * weights)
        relation_loss, d_operands = self._n3(operands, self._settings.n3 * weights)
        loss = node_loss + relation_loss

        queries = self._apply(ends, operands)
        picks = torch.stack([_swap_ends(ends), ends], 2)
        answer_ids = _swap_ends(end_ids)
        pick_ids = torch.stack([answer_ids, end_ids], 2)
        split = self._counts[0]
        groups = [(slice(None), slice(0, split))]
        if len(self._counts) == 2:
            pick_ids = torch.stack([answer_ids, answer_ids], 2)
            groups = [
                (slice(0, edges), slice(split, first_end)),
                (slice(edges, None), slice(0, split)),
            ]
        d_nodes, d_queries, d_picks = (torch.empty_like(each) for each in (nodes, queries, picks))
        for asked, side in groups:
            part, d_queries[:, asked], d_nodes[:, side], d_picks[:, asked] = self._contrast(
                queries[:, asked],
                nodes[:, side],
                inputs.ids[:, side],
                inputs.corrections[:, side],
                picks[:, asked],
                pick_ids[:, asked],
                weights[:, asked],
            )
            loss = loss + part
        d_anchors, d_second = self._apply_backward(ends, operands, d_queries)
        d_ends += d_anchors + _swap_ends(d_picks[:, :, 0]) + d_picks[:, :, 1]
        d_relations = torch.zeros_like(relations)
        if self._model != "dot":
            d_relations.index_add_(0, used.flatten(), (d_operands + d_second).flatten(0, 1))
        if self._settings.relation_weight:
            loss = loss + self._predict_relations(inputs, ends, relations, d_ends, d_relations)
        d_nodes[:, first_end:] = d_ends
        return loss, d_nodes, d_relations

    def _predict_relations(
        self, inputs: Inputs, ends: Tensor, relations: Tensor, d_ends: Tensor, d_relations: Tensor
    ) -> Tensor:
        reverse = inputs.turns.bool()[:, None, None]
        anchors, others = torch.where(reverse, _swap_ends(ends), ends).chunk(2, 1)
        inverses = self._invert(anchors)
        rivals = torch.arange(len(relations), device=relations.device).expand(len(ends), -1)
        truth = inputs.turns[:, None] * self._offset + inputs.relations
        loss, d_queries, d_rivals, d_truth = self._contrast(
            self._apply(inverses, others),
            relations[rivals],
            rivals,
            torch.zeros_like(rivals, dtype=relations.dtype),
            relations[truth][:, :, None],
            truth[:, :, None],
            2 * self._settings.relation_weight * inputs.weights,
        )
        d_relations += d_rivals.sum(0)
        d_relations.index_add_(0, truth.flatten(), d_truth.flatten(0, 2))
        d_inverses, d_others = self._apply_backward(inverses, others, d_queries)
        d_pairs = torch.cat([self._invert(d_inverses), d_others], 1)
        d_ends += torch.where(reverse, _swap_ends(d_pairs), d_pairs)
        return loss

    def _contrast(
        self,
        queries: Tensor,
        candidates: Tensor,
        candidate_ids: Tensor,
        corrections: Tensor,
        picks: Tensor,
        pick_ids: Tensor,
        weights: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """A softmax over the picks, of which the first is the answer, and the other candidates.

        Returns the loss and the gradients of the queries, the candidates and the picks.
        """
        half_queries, half_candidates = queries.to(self._dtype), candidates.to(self._dtype)
        if self._shrink:
            corrections = corrections - candidates.square().sum(-1) / 2
        scores = torch.bmm(half_queries, half_candidates.mT) + corrections[:, None]
        hidden = candidate_ids[:, None] == pick_ids[..., :1]
        hidden |= candidate_ids[:, None] == pick_ids[..., -1:]
        scores.masked_fill_(hidden, -torch.inf)
        exact = ((queries[:, :, None] - self._shrink / 2 * picks) * picks).sum(-1)
        exact[..., 1:].masked_fill_(pick_ids[..., 1:] == pick_ids[..., :1], -torch.inf)

        top = torch.maximum(scores.amax(-1, True), exact.amax(-1, True))
        terms, exact_terms = scores.sub_(top).exp_(), (exact - top).exp_()
        rivals = terms.sum(-1, True) + exact_terms[..., 1:].sum(-1, True)
        total = rivals + exact_terms[..., :1]
        loss = (weights[..., None] * (top + total.log() - exact[..., :1])).sum()
        scale = weights[..., None] / total
        slopes = terms.mul_(scale).to(self._dtype)
        d_exact = (torch.cat([-rivals, exact_terms[..., 1:]], -1) * scale)[..., None]

        d_queries = torch.bmm(slopes, half_candidates) + (d_exact * picks).sum(2)
        d_candidates = torch.bmm(slopes.mT, half_queries).float()
        if self._shrink:
            d_candidates -= terms.sum(1)[..., None] * candidates
        return loss, d_queries, d_candidates, d_exact * (queries[:, :, None] - self._shrink * picks)

    def _apply(self, anchors: Tensor, operands: Tensor) -> Tensor:
        if self._model == "complex":
            return _product(anchors, operands)
        if self._model == "distmult":
            return anchors * operands
        return anchors + operands if self._model == "transe" else anchors

    def _apply_backward(
        self, anchors: Tensor, operands: Tensor, d_out: Tensor
    ) -> tuple[Tensor, Tensor]:
        if self._model == "complex":
            return _product(_conjugate(operands), d_out), _product(_conjugate(anchors), d_out)
        if self._model == "distmult":
            return operands * d_out, anchors * d_out
        return d_out, d_out

    def _invert(self, x: Tensor) -> Tensor:
        if self._model == "complex":
            return _conjugate(x)
        return -x if self._model == "transe" else x

    def _n3(self, x: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        moduli = (
            torch.hypot(*x.chunk(2, -1)).repeat(1, 1, 2) if self._model == "complex" else x.abs()
        )
        third_of_slope = weights[..., None] * moduli * x
        return (third_of_slope * x).sum(), 3 * third_of_slope
