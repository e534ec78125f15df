from functools import partial
from pathlib import Path
from typing import Annotated

from gemb_cli import flags
from gemb_cli.run import RunWithoutOut, only
from stages.core.runtime.job import Summary
from stages.core.runtime.options import Option
from stages.core.runtime.units import format_value
from stages.evaluate.options import EvaluateOptions

# The terminal has these in a table, beside a metric, or in a warning.
_SHOWN_OTHERWISE = ("baselines", "popularity", "warm", "cold", "interval", "loses_to")


def evaluate(
    *,
    model: flags.ModelOrFit,
    graph: Annotated[Path | None, Option("The GRAPH. Default: the model's own.", "DIR")] = None,
    data: flags.Data = None,
    labels: flags.Labels = None,
    out: Annotated[Path | None, Option("Keep the result as a REPORT.", "DIR")] = None,
    options: EvaluateOptions,
    run: Annotated[RunWithoutOut, only("memory threads temp_dir force")],
) -> None:
    """Score a MODEL on held-out edges or labels, or a FIT on labelled rows.

    Edges get filtered MRR and Hits@k: each end is ranked among the nodes of its type, other true
    edges are left out, and a tie takes its mean rank. One relation adds Recall@K, NDCG@K and AUC
    by user, beside those of popularity and of the current chart. Classes get accuracy, F1, log loss
    and AUC; numbers, RMSE and R².

    \b
    Examples:
      gemb evaluate model --min mrr=0.3
      gemb evaluate model --top 10 --repeats
      gemb evaluate model --relation treats --direction tails
      gemb evaluate model --baseline last-night --metric recall_at_20
      gemb evaluate fit --data test.svm
      gemb evaluate fit --data model --labels labels.tsv
    """
    from stages.evaluate import stage

    run(
        partial(stage.evaluate, model, graph, data, labels, out, options),
        partial(_for_people, options),
    )


def _for_people(options: EvaluateOptions, summary: Summary) -> Summary:
    """Show the long tables only on request, and each relation with a line for each direction."""
    lines: list[Summary] = []
    for row in summary.get("per_relation", []) if options.per_relation else []:
        directions = {name: row[name] for name in ("tails", "heads") if name in row}
        both = {key: value for key, value in row.items() if key not in (*directions, "random_mrr")}
        if len(directions) != 1:
            directions = {"both": both, **directions}
        for name, metrics in directions.items():
            line = {"relation": row["relation"], "direction": name, "edges": row["edges"]}
            lines.append(line | metrics)
    classes = summary.get("per_class", []) if options.per_class else []
    shown = {key: value for key, value in summary.items() if key not in _SHOWN_OTHERWISE}
    for metric, ends in summary.get("interval", {}).items():
        value, low, high = (format_value(each, metric) for each in (summary[metric], *ends))
        shown[metric] = f"{value} (95%: {low} to {high})"
    return {**shown, "lists": _lists(summary), "per_relation": lines, "per_class": classes}


def _lists(summary: Summary) -> list[Summary]:
    """The model beside its baselines, and its warm and cold users if it has both."""
    if "baselines" not in summary:
        return []
    own = {metric: summary[metric] for metric in summary["popularity"]}
    rows = [
        {"lists": name, "users": summary["users"], **metrics}
        for name, metrics in {"model": own, **summary["baselines"]}.items()
    ]
    if summary["warm"]["users"] and summary["cold"]["users"]:
        rows[1:1] = [{"lists": f"  {group}", **summary[group]} for group in ("warm", "cold")]
    return rows
