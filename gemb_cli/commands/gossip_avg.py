from gemb_cli import flags
from gemb_cli.run import RunOfFit
from stages.core.fitting.options import IndexBase
from stages.core.tables.options import DataFormat
from stages.gossip_avg.options import GossipOptions


def gossip_avg(
    *,
    data: flags.DataArgument,
    out: flags.Out,
    labels: flags.Labels = None,
    index_base: IndexBase = None,
    data_format: DataFormat,
    options: GossipOptions,
    run: RunOfFit,
) -> None:
    """Learn in one streaming pass, on ranks that average with their neighbours.

    Each row is scored before it is learned from: that is `online_loss`. The result is the mean of
    the iterates. After a crash, the same command goes on from its last checkpoint.

    \b
    Examples:
      gemb gossip-avg train.svm --workers 8 --topology ring --out fit
      mpiexec -n 64 gemb gossip-avg model --labels labels.tsv --epochs 5 --out fit
    """
    from gemb_cli.mpi import run_fit
    from stages.core.fitting.data.source import Data
    from stages.gossip_avg import stage

    run_fit(stage.gossip_avg, Data(data, labels, index_base, data_format), out, options, run)
