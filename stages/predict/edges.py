"""`predict --edges`: the score of each tail as an answer to its head and relation."""

import numpy as np
import pyarrow as pa

from stages.core.ranker.gathering import BY_VECTORS
from stages.core.ranker.scorer import RankedVectors, ranked_vectors
from stages.core.runtime.arrays import equal_rows, pack, unpack
from stages.core.runtime.threads import Team
from stages.core.scores.function import score_of
from stages.core.scores.known import NO_PAIRS
from stages.core.scores.queries import Queries
from stages.core.tables.output import copied_field
from stages.predict.encoder import Encoder
from stages.predict.known import Known
from stages.predict.nodes import Nodes
from stages.predict.questions import Questions
from stages.predict.ranked import Ranking, with_columns
from stages.predict.search import Batch, Search

_SCORED_VALUES = 1 << 18


def score_edges(
    questions: Questions, encoder: Encoder, known: Known, team: Team, explain: int | None
) -> pa.RecordBatch:
    """A row for each edge. Its score is null if the model has not learned a part of it."""
    nodes, edges = encoder.nodes, encoder.edges(questions)
    encoder.count(usable := edges.min(axis=1) >= 0)
    scores, (trained, has_score, is_known) = np.zeros(len(edges)), np.zeros((3, len(edges)), bool)
    if usable.any():
        whole = edges[usable]
        scores[usable] = _scores(nodes, whole, team)
        trained[usable] = nodes.trained(whole[:, 0]) & nodes.trained(whole[:, 2])
        has_score[usable] = nodes.is_meaningful(whole[:, 0]) & nodes.is_meaningful(whole[:, 2])
        if known:
            is_known[usable] = known.holds(whole)

    if ranked := ranked_vectors(nodes.model):
        # A ranker has no evidence from the edges of `--with-edges`.
        is_ranked = has_score & ~np.isin(edges[:, ::2], nodes.new_numbers).any(axis=1)
        is_ranked &= edges[:, 2] < nodes.model.layout.nodes
        probabilities, reasons = np.full(len(edges), np.nan), np.empty(len(edges), object)
        search, rows = Search(BY_VECTORS, team, known.job.memory), np.flatnonzero(is_ranked)
        for own in (rows[each] for each in equal_rows(nodes.types(edges[rows, 2]))):
            found = _ranked(ranked, nodes, edges[own], search, explain)
            scores[own], probabilities[own], reasons[own] = found

    columns = {role: questions[role] for role in questions.roles}
    if nodes.model.types.named:
        head, tail = (_described(nodes, ends) for ends in (edges[:, 0], edges[:, 2]))
        columns |= {f"head_{key}": column for key, column in head.items() if key != "node"} | tail
    columns |= {"score": pa.array(scores, mask=~has_score), "trained": pa.array(trained)}
    if known:
        columns["known"] = pa.array(is_known)
    batch = pa.record_batch(columns)
    if ranked:
        batch = with_columns(batch, probabilities, reasons if explain else None)
    for name, column in questions.others.items():
        # In every table of answers, `node` holds ids.
        while name in (*batch.schema.names, "node"):
            name = "input_" + name
        batch = batch.append_column(copied_field(name, column.type), column)
    return batch


def _scores(nodes: Nodes, edges: np.ndarray, team: Team) -> np.ndarray:
    """The tails' vectors are held, and the heads' are read in order."""
    tails, places = np.unique(edges[:, 2], return_inverse=True)
    candidates, model = nodes.vectors(tails), nodes.model
    by_head = unpack(np.sort(pack(edges[:, 0], np.arange(len(edges)))))[1]
    scores, step = np.empty(len(edges)), max(1, _SCORED_VALUES // model.dim)

    def score_part(part: int) -> None:
        rows = by_head[part * step : (part + 1) * step]
        queries, index = Queries.distinct(edges[rows, 0], edges[rows, 1], False)
        vectors = queries.vectors(model, nodes.vectors(queries.anchors))
        scores[rows] = score_of(model).pair_scores(vectors[index], candidates[places[rows]])

    team.run(score_part, -(-len(edges) // step))
    return scores


def _ranked(
    ranked: RankedVectors, nodes: Nodes, edges: np.ndarray, search: Search, explain: int | None
) -> list[np.ndarray]:
    """The scores, probabilities and reasons of edges whose tails have one type."""
    queries, index = Queries.distinct(edges[:, 0], edges[:, 1], False)
    pairs, places = np.unique(pack(index, edges[:, 2]), return_inverse=True)
    vectors, (owners, tails) = (
        ranked.queries(queries, nodes.vectors(queries.anchors)),
        unpack(pairs),
    )
    node_type = int(nodes.types(tails[:1])[0])
    batch = Batch(ranked, queries, vectors, range(node_type, node_type + 1), None, NO_PAIRS)
    ranking = Ranking(ranked, batch, lambda own, _: search.exact(own), search.team, explain)
    first, lists = ranking.shortlists()
    scores = lists.scores(pairs, ranked.score(vectors[owners], ranked.candidates(tails)))
    return [each[places] for each in (scores, *ranking.about(pairs, scores, first, lists))]


def _described(nodes: Nodes, ends: np.ndarray) -> dict[str, pa.Array]:
    """The nodes' columns, with nulls where the model lacks the node."""
    rows = pa.array(np.arange(len(ends)), mask=ends < 0)
    return {key: column.take(rows) for key, column in nodes.describe(ends.clip(0)).items()}
