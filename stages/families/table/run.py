"""A run from where it stands to the finished MODEL: put the parts together, train, and smooth."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass

import numpy as np

from stages.core.graph.graph import Graph
from stages.core.graph.seen import SeenEdges
from stages.core.runtime.clock import Clock
from stages.core.runtime.job import Job, Summary
from stages.core.runtime.memory import working_memory
from stages.core.runtime.mpi.group import ProcessGroup
from stages.core.runtime.threads import Team, open_team
from stages.core.scores import validation
from stages.families.common.hardware import explaining_gpu_memory
from stages.families.common.record import Record
from stages.families.table.adaptive_n3 import AdaptiveN3
from stages.families.table.engines import make_engine
from stages.families.table.epoch_plan import EpochPlan
from stages.families.table.finishing import Finishing
from stages.families.table.hubs import Hubs
from stages.families.table.options import TableOptions
from stages.families.table.piece_reader import PieceReader
from stages.families.table.pipeline import Engine
from stages.families.table.probe import Probe
from stages.families.table.ranks.buffer import RankBuffer
from stages.families.table.ranks.checkpoints import SharedCheckpoints
from stages.families.table.ranks.plan import RankPlan
from stages.families.table.ranks.replicas import ReplicatedEngine
from stages.families.table.ranks.sync import Synchroniser
from stages.families.table.settings import Settings
from stages.families.table.state.buffer import Buffer
from stages.families.table.state.checkpoints import Checkpoints
from stages.families.table.trainer import Trainer
from stages.families.table.warm_start import WarmStart

# So much counts as part of the runtime, so that a tiny budget still smooths.
_MIN_SMOOTHING_MEMORY = 8 << 20


@dataclass(frozen=True)
class Run:
    """`states` is the buffer's schedule."""

    graph: Graph
    states: np.ndarray
    hubs: Hubs
    checkpoints: Checkpoints
    record: Record
    warm: WarmStart | None
    options: TableOptions
    settings: Settings
    job: Job
    group: ProcessGroup

    @property
    def plan(self) -> EpochPlan:
        settings, group = self.settings, self.group
        buckets, has_hubs = self.graph.buckets("train"), bool(settings.hubs)
        shared = self.states, *buckets, settings.piece_edges, settings.seed, has_hubs
        return RankPlan(*shared, group.size, group.rank) if group.size > 1 else EpochPlan(*shared)

    @property
    def metric(self) -> str:
        return self.options.metric or "mrr"

    @property
    def kept(self) -> WarmStart | None:
        """An `--init` whose vectors do not train."""
        return self.warm if self.options.freeze or not self.settings.epochs else None

    def finish(self, clock: Clock) -> Summary:
        """Rank 0 alone finishes the model, and only its summary says anything."""
        checkpoints, record, job = self.checkpoints, self.record, self.job
        # From here a request to stop waits for a checkpoint, or for the last commit.
        with job.stop.deferred(), open_team(job.threads) as team:
            finishing = Finishing(
                self.graph, self.settings, self.hubs, checkpoints, self.kept, team, job.progress
            )
            with explaining_gpu_memory():
                ended_by, gpu_mode = self._train(finishing, team, clock)
            if ended_by == "max_time" and not record.epoch:
                job.progress.warn("--max-time ended the run before every edge had trained once")
            if self.settings.smooth:
                checkpoints.commit(record)
                clock.checkpoint_saved()
            if not self.group.leads:
                return job.result({})
            files = checkpoints.latest() if ended_by == "max_time" else checkpoints.best()
            files = finishing.smoothed(files, max(job.memory, _MIN_SMOOTHING_MEMORY))
            files = finishing.marked(files, self.plan, record)
            own = (
                SeenEdges.of_graph(self.graph, progress=job.progress)
                if record.edges_done
                else SeenEdges()
            )
            files |= checkpoints.writer.write_seen(
                own, self.warm.seen_edges() if self.warm else None
            )
            if record.n3:
                checkpoints.writer.settings["n3"] = record.n3
            return checkpoints.writer.finish(files, record, self._summary(ended_by, gpu_mode))

    def _train(self, finishing: Finishing, team: Team, clock: Clock) -> tuple[str, str | None]:
        """Why it ended, and the engine's `gpu_mode`."""
        graph, settings, checkpoints, record = (
            self.graph,
            self.settings,
            self.checkpoints,
            self.record,
        )

        def validate() -> float:
            value = self._validate(finishing, team) if self.group.leads else None
            return self.group.all_gather(value)[0]

        with (
            ThreadPoolExecutor(1) as disk,
            ThreadPoolExecutor(1) as reader,
            self.group.abandoning(),
            ExitStack() as stack,
        ):
            # The first edges and rows are read while the kernels load.
            pieces = PieceReader(graph, self.plan, self.hubs, settings, record, reader)
            buffer = self._buffer(disk)
            if pieces.upcoming:
                buffer.request(pieces.upcoming)
            engine = stack.enter_context(closing(self._engine(buffer, team)))
            adaptive_n3 = None
            if record.probe_edges:
                probe = Probe(graph, record.probe_edges, settings.seed)
                adaptive_n3 = AdaptiveN3(probe, settings, record, team, self.group)
            ended_by = Trainer(
                settings=settings,
                graph=graph,
                pieces=pieces,
                buffer=buffer,
                engine=engine,
                checkpoints=checkpoints,
                record=record,
                adaptive_n3=adaptive_n3,
                validate=validate if self.options.validate or self.options.patience else None,
                metric=self.metric,
                patience=self.options.patience,
                progress=self.job.progress,
                clock=clock,
                group=self.group,
                synchroniser=Synchroniser(self.group, buffer, clock),
            ).run()
        return ended_by, engine.gpu_mode

    def _buffer(self, disk: ThreadPoolExecutor) -> Buffer:
        shared = self.settings.plan(self.graph), self.graph, self.hubs
        if isinstance(self.checkpoints, SharedCheckpoints):
            return RankBuffer(*shared, self.checkpoints, disk, self.group)
        return Buffer(*shared, self.checkpoints.files, disk)

    def _engine(self, buffer: Buffer, team: Team) -> Engine:
        relations = self.checkpoints.load_relations()
        # Ranks may share a GPU.
        sharing = {"group": self.group} if self.settings.device == "cuda" else {}
        engine = make_engine(self.settings, self.graph, buffer, relations, team, **sharing)
        if isinstance(buffer, RankBuffer):
            return ReplicatedEngine(engine, buffer, self.group)
        return engine

    def _validate(self, finishing: Finishing, team: Team) -> float:
        graph, checkpoints, memory = self.graph, self.checkpoints, self.job.memory
        # Half of what the buffer leaves, since the allocator keeps it while the ranking takes more.
        half = (memory - self.settings.plan(graph).memory) // 2
        beside_buffer = max(half, working_memory(memory), _MIN_SMOOTHING_MEMORY)
        files = finishing.smoothed(checkpoints.latest(), beside_buffer)
        model = checkpoints.as_model(finishing.marked(files, self.plan, self.record))
        return validation.validate(
            model, graph, self.metric, team, working_memory(memory), temp_dir=self.job.temp_dir
        )

    def _summary(self, ended_by: str, gpu_mode: str | None) -> Summary:
        settings, record = self.settings, self.record
        summary = {
            **record.summary(ended_by),
            "bytes_moved": record.bytes_moved,
            "device": settings.device,
            "gpu_mode": gpu_mode,
            "precision": settings.precision,
            "partitions": self.graph.layout.partitions,
            "buffer": settings.buffer,
            "hubs": settings.hubs,
            "swaps": settings.plan(self.graph).swaps(len(self.states)),
            "workers": settings.workers,
            "bytes_sent": record.bytes_sent,
        }
        if settings.workers > 1:
            summary["network_wait_seconds"] = record.network_wait_seconds
            summary["idle_seconds"] = record.idle_seconds
        # A run that the clock ended has moved on since its last validation.
        key = f"valid_{self.metric}"
        if record.best_mrr is not None and ended_by != "max_time" and key in record.history[-1]:
            summary[key] = record.best_mrr if self.options.patience else record.history[-1][key]
            summary["best_epoch"] = record.best_epoch
        if record.init:
            summary["init"] = record.init
        return summary
