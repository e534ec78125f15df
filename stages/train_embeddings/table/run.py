"""A run from where it stands to the finished MODEL: put the parts together, train, and smooth."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from stages.core.graph.budget import working_memory
from stages.core.graph.graph import Graph
from stages.core.runtime.clock import Clock
from stages.core.runtime.job import Job, Summary
from stages.core.runtime.threads import Team, open_team
from stages.core.scores import validation
from stages.train_embeddings.record import Record
from stages.train_embeddings.table.engines import make_engine
from stages.train_embeddings.table.epoch_plan import EpochPlan
from stages.train_embeddings.table.finishing import Finishing
from stages.train_embeddings.table.options import TableOptions
from stages.train_embeddings.table.probe import Probe
from stages.train_embeddings.table.settings import Settings
from stages.train_embeddings.table.state.buffer import Buffer
from stages.train_embeddings.table.state.checkpoints import Checkpoints
from stages.train_embeddings.table.steering import Steering
from stages.train_embeddings.table.trainer import Trainer
from stages.train_embeddings.table.warm_start import WarmStart

# So much counts as part of the runtime, so that a tiny budget still smooths.
_MIN_SMOOTHING_MEMORY = 8 << 20


@dataclass(frozen=True)
class Run:
    """`kept` is an `--init` whose vectors do not train."""

    graph: Graph
    plan: EpochPlan
    checkpoints: Checkpoints
    record: Record
    kept: WarmStart | None
    options: TableOptions
    settings: Settings
    job: Job

    @property
    def metric(self) -> str:
        return self.options.metric or "mrr"

    def finish(self, clock: Clock) -> Summary:
        checkpoints, record, job = self.checkpoints, self.record, self.job
        # From here a request to stop waits for a checkpoint, or for the last commit.
        with job.stop.deferred(), open_team(job.threads) as team:
            finishing = Finishing(self.graph, self.settings, checkpoints, self.kept, team)
            ended_by, gpu_mode = self._train(finishing, team, clock)
            if ended_by == "max_time" and not record.epoch:
                job.progress.warn("--max-time ended the run before every edge had trained once")
            files = checkpoints.latest() if ended_by == "max_time" else checkpoints.best()
            if self.settings.smooth:
                checkpoints.commit(record)
                clock.checkpoint_saved()
            files = finishing.smoothed(files, max(job.memory, _MIN_SMOOTHING_MEMORY))
            files = finishing.marked(files, self.plan, record)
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
        memory, buffer_plan = self.job.memory, settings.plan(graph)

        def validate() -> float:
            beside_buffer = max(memory - buffer_plan.memory, _MIN_SMOOTHING_MEMORY)
            model = checkpoints.as_model(finishing.smoothed(checkpoints.latest(), beside_buffer))
            return validation.validate(model, graph, self.metric, team, working_memory(memory))

        steering = None
        if record.probe_edges:
            steering = Steering(
                Probe(graph, record.probe_edges, settings.seed), settings, record, team
            )
        with ThreadPoolExecutor(1) as disk, ThreadPoolExecutor(1) as reader:
            buffer = Buffer(buffer_plan, graph, checkpoints.files, disk)
            engine = make_engine(settings, graph, buffer, checkpoints.load_relations(), team)
            ended_by = Trainer(
                settings=settings,
                graph=graph,
                plan=self.plan,
                buffer=buffer,
                engine=engine,
                checkpoints=checkpoints,
                record=record,
                reader=reader,
                steering=steering,
                validate=validate if self.options.validate or self.options.patience else None,
                metric=self.metric,
                patience=self.options.patience,
                progress=self.job.progress,
                clock=clock,
            ).run()
        return ended_by, engine.gpu_mode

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
            "swaps": len(self.plan.states) - 1,
        }
        # A run that the clock ended has moved on since its last validation.
        if record.best_mrr is not None and ended_by != "max_time":
            key = f"valid_{self.metric}"
            summary[key] = record.best_mrr if self.options.patience else record.history[-1][key]
            summary["best_epoch"] = record.best_epoch
        if record.init:
            summary["init"] = record.init
        return summary
