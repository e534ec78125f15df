"""The loss of `objective.py` and its closed-form gradient, in torch, for a whole batch at once.

Every shape is fixed and nothing reads a value on the host, so a CUDA graph can replay a step.
Tensors have a first axis of chunks. Padding has a weight of 0, or a correction of minus infinity.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from stages.families.table.settings import Settings


class Inputs(NamedTuple):
    """`ids` lists one or two sets of negatives, then the heads, then the tails."""

    ids: Tensor
    corrections: Tensor
    relations: Tensor
    weights: Tensor
    # The direction that relation prediction trains in each chunk.
    predicted: Tensor
    # The classes of each chunk's heads and of its tails.
    classes: Tensor
    lr: Tensor
    n3: Tensor


def _swap_ends(x: Tensor) -> Tensor:
    return x.roll(x.shape[1] // 2, 1)


def _products(left: Tensor, right: Tensor) -> Tensor:
    """Products in fp32, whatever the factors are. In bf16 they would be off by up to 0.4%."""
    if left.dtype == torch.float32:
        return torch.bmm(left, right)
    if left.is_cuda:
        return torch.bmm(left, right, out_dtype=torch.float32)
    # Only CUDA has that form.
    return torch.bmm(left.float(), right.float())


class TorchObjective:
    def __init__(
        self, settings: Settings, negative_counts: list[int], reverse_offset: int, centres: Tensor
    ) -> None:
        """`centres` has a row for each class of node, towards which N3 pulls."""
        self._centres = centres
        self._settings, self._counts, self._offset = settings, negative_counts, reverse_offset
        self._score, self._operator = settings.score, settings.score.operator
        self._shrink = float(settings.score.distance)
        self._dtype = torch.bfloat16 if settings.precision == "bf16" else torch.float32

    def __call__(
        self, inputs: Inputs, nodes: Tensor, relations: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The loss, and the gradients of `nodes` and of the whole table of `relations`."""
        form = self._score.relation
        operands = form.torch_operands(relations)
        loss, d_nodes, d_operands = self._loss(inputs, nodes, operands)
        return loss, d_nodes, form.torch_gradients(operands, d_operands)

    def _loss(
        self, inputs: Inputs, nodes: Tensor, relations: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        first_end, edges = sum(self._counts), inputs.weights.shape[1]
        ends, end_ids = nodes[:, first_end:], inputs.ids[:, first_end:]
        weights = inputs.weights.repeat(1, 2)
        used = torch.cat([inputs.relations, inputs.relations + self._offset], 1)
        operands = relations[used]
        node_loss, d_ends = self._n3(self._centred(ends, inputs.classes), 2 * inputs.n3 * weights)
        relation_loss, d_operands = self._n3(operands, inputs.n3 * weights)
        loss = node_loss + relation_loss

        queries = self._operator.torch_queries(ends, operands)
        picks = torch.stack([_swap_ends(ends), ends], 2)
        answer_ids = _swap_ends(end_ids)
        # A query's anchor is a negative too, if it has the answer's type.
        extra_ids = torch.where(inputs.classes[:, :1] == inputs.classes[:, 1:], end_ids, answer_ids)
        pick_ids = torch.stack([answer_ids, extra_ids], 2)
        split = self._counts[0]
        groups = [(slice(None), slice(0, split))]
        if len(self._counts) == 2:
            groups = [
                (slice(0, edges), slice(split, first_end)),
                (slice(edges, None), slice(0, split)),
            ]
        d_nodes, d_queries, d_picks = (torch.empty_like(each) for each in (nodes, queries, picks))
        for asked, negatives in groups:
            part, d_queries[:, asked], d_nodes[:, negatives], d_picks[:, asked] = self._contrast(
                queries[:, asked],
                nodes[:, negatives],
                inputs.ids[:, negatives],
                inputs.corrections[:, negatives],
                picks[:, asked],
                pick_ids[:, asked],
                weights[:, asked],
            )
            loss = loss + part
        d_anchors, d_second = self._operator.torch_gradients(ends, operands, d_queries)
        d_ends += d_anchors + _swap_ends(d_picks[:, :, 0]) + d_picks[:, :, 1]
        d_relations = torch.zeros_like(relations)
        if self._score.has_relations:
            d_relations.index_add_(0, used.flatten(), (d_operands + d_second).flatten(0, 1))
        if self._settings.relation_weight:
            loss = loss + self._predict_relations(inputs, ends, relations, d_ends, d_relations)
        d_nodes[:, first_end:] = d_ends
        return loss, d_nodes, d_relations

    def _predict_relations(
        self, inputs: Inputs, ends: Tensor, relations: Tensor, d_ends: Tensor, d_relations: Tensor
    ) -> Tensor:
        reverse = inputs.predicted.bool()[:, None, None]
        anchors, others = torch.where(reverse, _swap_ends(ends), ends).chunk(2, 1)
        inverses = self._operator.torch_invert(anchors)
        candidates = torch.arange(len(relations), device=relations.device).expand(len(ends), -1)
        truth = inputs.predicted[:, None] * self._offset + inputs.relations
        loss, d_queries, d_candidates, d_truth = self._contrast(
            self._operator.torch_queries(inverses, others),
            relations[candidates],
            candidates,
            torch.zeros_like(candidates, dtype=relations.dtype),
            relations[truth][:, :, None],
            truth[:, :, None],
            2 * self._settings.relation_weight * inputs.weights,
        )
        d_relations += d_candidates.sum(0)
        d_relations.index_add_(0, truth.flatten(), d_truth.flatten(0, 2))
        d_inverses, d_others = self._operator.torch_gradients(inverses, others, d_queries)
        d_pairs = torch.cat([self._operator.torch_invert(d_inverses), d_others], 1)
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
        scores = _products(half_queries, half_candidates.mT) + corrections[:, None]
        hidden = candidate_ids[:, None] == pick_ids[..., :1]
        hidden |= candidate_ids[:, None] == pick_ids[..., -1:]
        scores.masked_fill_(hidden, -torch.inf)
        exact = ((queries[:, :, None] - self._shrink / 2 * picks) * picks).sum(-1)
        exact[..., 1:].masked_fill_(pick_ids[..., 1:] == pick_ids[..., :1], -torch.inf)

        top = torch.maximum(scores.amax(-1, True), exact.amax(-1, True))
        terms, exact_terms = scores.sub_(top).exp_(), (exact - top).exp_()
        negatives = terms.sum(-1, True) + exact_terms[..., 1:].sum(-1, True)
        total = negatives + exact_terms[..., :1]
        loss = (weights[..., None] * (top + total.log() - exact[..., :1])).sum()
        scale = weights[..., None] / total
        d_scores = terms.mul_(scale).to(self._dtype)
        d_exact = (torch.cat([-negatives, exact_terms[..., 1:]], -1) * scale)[..., None]

        d_queries = _products(d_scores, half_candidates) + (d_exact * picks).sum(2)
        d_candidates = _products(d_scores.mT, half_queries)
        if self._shrink:
            d_candidates -= terms.sum(1)[..., None] * candidates
        return loss, d_queries, d_candidates, d_exact * (queries[:, :, None] - self._shrink * picks)

    def _centred(self, ends: Tensor, classes: Tensor) -> Tensor:
        return (ends.unflatten(1, (2, -1)) - self._centres[classes][:, :, None]).flatten(1, 2)

    def _n3(self, x: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        moduli = torch.hypot(*x.chunk(2, -1)).repeat(1, 1, 2) if self._score.paired else x.abs()
        third_of_gradient = weights[..., None] * moduli * x
        return (third_of_gradient * x).sum(), 3 * third_of_gradient
