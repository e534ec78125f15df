"""One named metric of a model on the validation edges, for choices between models."""

import re
from pathlib import Path

from stages.core.graph.graph import Graph
from stages.core.graph.model import Model
from stages.core.graph.seen import check_held_out
from stages.core.runtime.errors import InputError, clip
from stages.core.runtime.job import Job
from stages.core.runtime.threads import Team
from stages.core.scores.edge_metrics import EdgeMetrics
from stages.core.scores.held_out import SAMPLE_EDGES, Protocol
from stages.core.scores.options import DEFAULT_TOP, MAX_TOP
from stages.core.scores.question import Question
from stages.core.scores.ranking import Evaluator
from stages.core.scores.scorer import ModelVectors
from stages.core.scores.user_metrics import UserMetrics

BY_EDGE = ("mrr", "hits_at_1", "hits_at_3", "hits_at_10")


def top_of(metric: str) -> int | None:
    """The K of recall_at_K or ndcg_at_K."""
    match = re.fullmatch("(?:recall|ndcg)_at_([1-9][0-9]{0,5})", metric)
    return int(match[1]) if match and int(match[1]) <= MAX_TOP else None


def default_metric(graph: Graph, question: Question | None = None) -> str:
    question = question or Question.of(graph)
    return f"recall_at_{DEFAULT_TOP}" if question.is_log else "mrr"


def check_metric(metric: str, graph: Graph, question: Question | None = None) -> None:
    """Refuse a metric that this graph's validation edges cannot give."""
    if metric not in BY_EDGE:
        if metric != "auc" and not top_of(metric):
            raise InputError(
                f"--metric is {clip(metric)}: give one of {', '.join(BY_EDGE)}, or for a graph of "
                f"one relation recall_at_{DEFAULT_TOP}, ndcg_at_{DEFAULT_TOP} or auc"
            )
        if not (question or Question.of(graph)).has_one_relation:
            raise InputError(
                f"--metric {metric} is for one relation, and {graph.path} has "
                f"{graph.relation_count}: give {'--relation, or ' if question else ''}one of "
                f"{', '.join(BY_EDGE)}"
            )
    Protocol.choose(graph, "valid", question=question)
    check_held_out(graph, "valid")


def validate(
    model: Model,
    graph: Graph,
    metric: str,
    team: Team,
    memory: int,
    protocol: Protocol | None = None,
    temp_dir: Path | None = None,
) -> float:
    """Higher is better. Every model of a graph is measured on the same edges and candidates."""
    protocol = protocol or Protocol.choose(graph, "valid", most_edges=SAMPLE_EDGES)
    job = Job(team.size, memory, temp_dir)
    evaluator = Evaluator([ModelVectors(model)], graph, protocol, team, job)
    if metric in BY_EDGE:
        edges = EdgeMetrics(graph.relation_count)
        for batch, standing in evaluator.standings():
            edges.add(batch, standing.counts[0])
        return edges.means()[metric]
    users = UserMetrics(evaluator, top_of(metric) or DEFAULT_TOP)
    for batch, standing in evaluator.standings(by_user=True):
        users.add(batch, standing)
    return users.means()[metric]
