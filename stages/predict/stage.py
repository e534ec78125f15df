"""`gemb predict`: labels from a FIT or a supervised MODEL, and else answers about links."""

from pathlib import Path

from stages.core.fitting.data.source import Data
from stages.core.fitting.scored import is_fit
from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Job, Summary
from stages.core.runtime.mpi.group import ALONE, Launch, ProcessGroup
from stages.core.runtime.options import refuse
from stages.core.storage.drafts import check_not_input
from stages.predict.labels import predict_classes, predict_fit
from stages.predict.links import predict_links
from stages.predict.options import PredictOptions


def predict(
    path: Path,
    graph: Path | None,
    data: Path | None,
    labels: Path | None,
    to: Path | None,
    options: PredictOptions,
    job: Job,
    group: ProcessGroup | Launch = ALONE,
) -> Summary:
    check_not_input(to, *options.files, data, labels)
    if data and options.queries:
        job.progress.no_effect("with --queries", format=options.text.flags.get("format"))
    if not is_fit(path, data, labels) and not options.classes:
        return job.result(predict_links(path, graph, to, options, job, group))
    refuse("predicting labels", **options.asked, with_edges=options.with_edges)
    unused = options.given(
        "relation side top columns neighbours exclude exclude_edges min_weight approximate index "
        "repeats only block fallback explain"
    )
    job.progress.no_effect("on predicted labels", graph=graph, **unused)
    if not to:
        raise InputError("predicted labels go to a file: give --to")
    if data:
        job.progress.no_effect("on a FIT", classes=options.classes)
        return job.result(
            predict_fit(
                path, Data(data, labels, options.index_base, options.data_format), to, options, job
            )
        )
    return job.result(predict_classes(path, to, options, job))
