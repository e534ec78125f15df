"""`gemb report`: the results first, then what they rest on, then each artifact."""

from collections.abc import Iterator
from pathlib import Path

from stages.core.graph.graph import Graph
from stages.core.graph.model import Model
from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Job, Summary
from stages.core.runtime.threads import Team, open_team
from stages.core.storage.drafts import replace_file
from stages.core.tables.output import check_suffix
from stages.recipes.pruning import nights_in
from stages.report import details, page
from stages.report.charts import curves
from stages.report.entries import Entry, of_kind, open_entries
from stages.report.examples import Examples
from stages.report.nights import dates, trend
from stages.report.node_map import node_map
from stages.report.results import results, routes


def report(
    paths: list[Path], previous: list[Path], nights: Path | None, to: Path, job: Job
) -> Summary:
    check_suffix(to, (".html", ".htm"))
    if nights and not nights_in(nights):
        raise InputError(f"--nights {nights} holds no night: give the nightly recipe's OUT")
    entries = open_entries(paths, previous)
    with open_team(job.threads) as team:
        content = page.document(_parts(entries, nights, team, job)).encode(errors="replace")
    with replace_file(to) as draft:
        draft.write_bytes(content)
    return job.result({"artifacts": len(entries), "to": str(to), "bytes": len(content)})


def _parts(entries: list[Entry], nights: Path | None, team: Team, job: Job) -> Iterator[str]:
    current = [each for each in entries if not each.is_previous]
    models = of_kind(current, "model")
    yield from details.warnings(current)
    yield page.section("Dates", dates(of_kind(current, "graph")))
    yield page.section("Results", results(of_kind(entries, "report")))
    yield page.section("Night by night", trend(nights) if nights else ())
    yield page.section("What changed", details.changes(of_kind(current, "comparison")))
    yield page.section("Settings that differ", details.differences(entries))
    for done, model in enumerate(models, 1):
        of_model = f" of {model.name}" if len(models) > 1 else ""
        if (stored := Model(model.artifact)).is_labeller:
            yield page.section(f"Routes{of_model}", routes(model.summary))
        else:
            examples = _examples(model, current, team, job)
            yield page.section(f"Example answers{of_model}", examples.parts())
            yield page.section(f"Most recommended{of_model}", examples.most_recommended())
        # The scores of two classes, or a number, lie on a line.
        if not stored.is_labeller or stored.dim > 2:
            artifacts = [each.artifact for each in (model, *current)]
            yield page.section(f"Map{of_model}", [node_map(stored, artifacts)])
        job.progress.advance("drawing", done, len(models), "models")
    if charts := list(curves(entries)):
        yield page.section("Learning", [page.grid(charts)])
    yield page.section("Where the time went", details.times(current))
    yield page.section("Details", map(details.everything, current))


def _examples(model: Entry, entries: list[Entry], team: Team, job: Job) -> Examples:
    graphs = (
        Graph(each.artifact) for each in of_kind(entries, "graph") if model.was_made_from(each)
    )
    scores = (each.summary for each in of_kind(entries, "report") if each.was_made_from(model))
    return Examples(Model(model.artifact), next(graphs, None), next(scores, {}), team, job)
