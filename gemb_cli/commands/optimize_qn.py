from gemb_cli import flags
from gemb_cli.run import RunOfFit
from stages.core.fitting.options import IndexBase
from stages.core.tables.options import DataFormat
from stages.optimize_qn.options import QnOptions


def optimize_qn(
    *,
    data: flags.DataArgument,
    out: flags.Out,
    labels: flags.Labels = None,
    index_base: IndexBase = None,
    data_format: DataFormat,
    options: QnOptions,
    run: RunOfFit,
) -> None:
    """Fit a classifier or a regression to its optimum.

    If a rank is lost, the fit goes on without its shard, and exits with 1. The same command then
    finishes it on all the data.

    \b
    Examples:
      gemb optimize-qn train.svm --workers 4 --out fit
      gemb optimize-qn model --labels labels.tsv --out fit
      mpiexec -n 16 --bind-to none gemb optimize-qn train.parquet --method dave --out fit
    """
    from gemb_cli.mpi import run_fit
    from stages.core.fitting.data.source import Data
    from stages.optimize_qn import stage

    run_fit(stage.optimize_qn, Data(data, labels, index_base, data_format), out, options, run)
