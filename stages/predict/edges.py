"""`predict --edges`: the score of each tail as an answer to its head and relation."""

import numpy as np
import pyarrow as pa

from stages.core.runtime.arrays import pack, unpack
from stages.core.runtime.threads import Team
from stages.core.scores.function import score_of
from stages.core.scores.queries import Queries
from stages.core.tables.output import copied_field
from stages.predict.encoder import Encoder
from stages.predict.known import Known
from stages.predict.nodes import Nodes
from stages.predict.questions import Questions

_SCORED_VALUES = 1 << 18


def score_edges(questions: Questions, encoder: Encoder, known: Known, team: Team) -> pa.RecordBatch:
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

    columns = {role: questions[role] for role in questions.roles}
    if nodes.model.types.named:
        head, tail = (_described(nodes, ends) for ends in (edges[:, 0], edges[:, 2]))
        columns |= {f"head_{key}": column for key, column in head.items() if key != "node"} | tail
    columns |= {"score": pa.array(scores, mask=~has_score), "trained": pa.array(trained)}
    if known:
        columns["known"] = pa.array(is_known)
    batch = pa.record_batch(columns)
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


def _described(nodes: Nodes, ends: np.ndarray) -> dict[str, pa.Array]:
    """The nodes' columns, with nulls where the model lacks the node."""
    rows = pa.array(np.arange(len(ends)), mask=ends < 0)
    return {key: column.take(rows) for key, column in nodes.describe(ends.clip(0)).items()}
