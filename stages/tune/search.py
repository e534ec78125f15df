"""How the time is spent: the defaults, rounds of successive halving, and one larger run."""

import math
from dataclasses import dataclass

from stages.core.graph.graph import Graph
from stages.core.runtime.errors import InputError
from stages.core.runtime.job import Job
from stages.core.runtime.units import format_duration
from stages.families.registry import default_model, models_worth_trying
from stages.tune import space
from stages.tune.dense_core import dense_core
from stages.tune.options import TUNABLE, Flags, TuneOptions
from stages.tune.sizes import Forecast, at_most_all, edge_work, negatives_of, resized
from stages.tune.space import Candidate, Result
from stages.tune.trials import DEFAULTS, PROBE, Trial, Trials

# Shares of the time that is left when each step begins.
_DEFAULTS_SHARE = 0.8
_ROUNDS_SHARE = 0.36
_GRID_ROUNDS_SHARE = 0.6
_FINAL_SHARE = 0.65
_LAST_STEP_SHARE = 0.9
# Sizes are multiples of the default run's work. With these limits, ample time decides nothing.
_LARGEST_ROUND = 4
_LARGEST_FINAL = 24
_SMALLEST_SIZE = 1 / 64
_SIZE_STEP = 0.9
_ROUND_SLACK = 1.3
# Shorter trials than this rank settings badly, so they move to a dense core.
_SMALLEST_USEFUL_SIZE = 1 / 10
_DIM_DOUBLINGS = 2
_MIN_CORE_EDGES = 20_000
# For the start of the process, and for keeping the best model.
_CLOSING_SECONDS = 2
_PROBE_STEPS = 20
_PROBE_N3 = 0.05


@dataclass(frozen=True)
class _Ground:
    """A graph to train on, and the settings that the defaults have there."""

    graph: Graph
    defaults: Flags

    @classmethod
    def probed(cls, graph: Graph, probe: Trial) -> "_Ground":
        """Only a whole run finds its N3, so each trial is left to adapt its own."""
        return cls(graph, probe.settings | {"n3": None})


class Search:
    def __init__(self, trials: Trials, options: TuneOptions, job: Job) -> None:
        self._trials, self._options, self._job = trials, options, job
        self._pinned = {name: each[0] for name, each in options.values.items() if len(each) == 1}
        self._is_grid = len(self._pinned) < len(options.values)
        self._may_change_family = not self._is_grid and set(self._pinned) <= {"dim"}
        # The graph's default model, where that is no table.
        self._other_default = default_model(trials.graph, self._pinned.get("dim"))

    def run(self) -> None:
        trials = self._trials
        if self._other_default and self._may_change_family:
            floor = {"model": self._other_default, **self._pinned}
            self._try_other_families(trials.run(DEFAULTS, floor, trials.graph).seconds)
        if trials.left > 0 or not trials.best:
            self._search_tables()
        else:
            self._warn_of_no_search("the default run took", trials.done[0].seconds)
        trials.catch_up()

    def _search_tables(self) -> None:
        graph, values = self._trials.graph, self._options.values
        # Kernels are loaded in the first run, and compiled in a machine's very first.
        flags = {"model": values.get("model", [None])[0], "dim": 2, "epochs": 1, "max_time": 0.01}
        self._trials.run(PROBE, flags, graph, counted_seconds=self._options.max_time / 10)
        # The smallest model of a grid is the likeliest to fit in memory.
        smallest = {"dim": min(values["dim"])} if "dim" in values else {}
        probe = self._probe(self._pinned | smallest, graph)
        if probe.error:
            if not self._trials.best:
                raise InputError(probe.error)
            self._job.progress.warn(f"no table model was tried: {probe.error}")
            return
        ground = _Ground.probed(graph, probe)
        if self._other_default and "model" not in values:
            # With no `--model`, a trial would train that default.
            self._pinned = self._pinned | {"model": probe.settings["model"]}
        self._check_time(ground)
        if self._is_grid:
            self._search_grid(ground)
        else:
            self._search_around_defaults(ground)

    def _check_time(self, ground: _Ground) -> None:
        epoch = self._forecast(ground.graph).total(ground.defaults | {"epochs": 1})
        if 3 * epoch > self._trials.left and not self._trials.best:
            raise self._too_short(ground)

    def _too_short(self, ground: _Ground) -> InputError:
        """With less than the default run's time, the result could be worse than the default's."""
        enough = 2 * self._trials.elapsed + 8 * self._seconds(ground, {}, 1)
        return InputError(
            f"--max-time is too short to compare any settings on {ground.graph.path}: give "
            f"{math.ceil(enough / 60)}m or more, or run `gemb train-embeddings --max-time`"
        )

    def _search_grid(self, ground: _Ground) -> None:
        candidates = space.grid(self._options.values, self._options.seed)
        rounds = max(2, math.ceil(math.log2(len(candidates))))
        full_run = max(self._seconds(ground, each, 1) for each in candidates)
        left = _LAST_STEP_SHARE * self._trials.left
        seconds = max(min(left - 2 * full_run, _GRID_ROUNDS_SHARE * left), _ROUNDS_SHARE * left)
        if len(candidates) > 2 or 2 * full_run > left:
            arena = self._arena(ground, candidates, seconds / (rounds - 1))
            for number in range(1, rounds):
                largest = max(1 / 4, 2.0 ** (number - rounds))
                results = self._round(number, arena, candidates, seconds / (rounds - 1), largest)
                if number == 1 and len(results) < len(candidates):
                    self._job.progress.warn(
                        f"--max-time allowed only {len(results)} of the {len(candidates)} "
                        "combinations of --try"
                    )
                candidates = _leaders(results, max(2, math.ceil(len(results) / 2)))
        for candidate in candidates[:2]:
            left = _LAST_STEP_SHARE * self._trials.left
            size = self._largest_size(ground, [candidate], left, 1)
            if size == 1 or not self._trials.best:
                self._run_long("final", ground, self._flags(ground, candidate, size))

    def _search_around_defaults(self, ground: _Ground) -> None:
        trials, model = self._trials, ground.defaults["model"]
        default_run, floor = self._seconds(ground, {}, 1), trials.best
        if default_run > _DEFAULTS_SHARE * trials.left:
            if not floor:
                raise self._too_short(ground)
            if floor.is_of_another_family:
                self._warn_of_no_search(f"one run of {model} would take", default_run)
                return
        defaults = self._same_trial(ground, self._pinned) or trials.run(
            model if floor else DEFAULTS, self._pinned, ground.graph
        )
        ground = _Ground(ground.graph, defaults.settings or ground.defaults)
        if not self._other_default and self._may_change_family:
            self._try_other_families(defaults.seconds)
        if trials.best and trials.left < defaults.seconds:
            run = f"one run of {model}" if floor else "the default run"
            self._warn_of_no_search(f"{run} took", defaults.seconds)
        else:
            self._final(ground, space.for_a_large_run(self._halve(ground), ground.defaults))
        if trials.best and not trials.best.is_of_another_family:
            self._polish(ground, trials.best)

    def _warn_of_no_search(self, run: str, seconds: float) -> None:
        self._job.progress.warn(
            f"{run} {format_duration(seconds)}, which left no time for a search: give a --max-time "
            "of 8 times that"
        )

    def _try_other_families(self, default_run: float) -> None:
        """One of them wins on some graphs, and takes a fraction of a table's time."""
        trials = self._trials
        if trials.left > default_run:
            for model in models_worth_trying(trials.graph):
                self._try_model(model, trials.graph)

    def _try_model(self, model: str, graph: Graph) -> None:
        """The one setting is `--dim`, which doubles for as long as the model leads."""
        trials = self._trials

        def run(flags: Flags) -> Trial:
            same = (each for each in trials.done if each.flags == flags)
            return next(same, None) or trials.run(model, flags, graph)

        trial = run({"model": model, **self._pinned})
        for _ in range(0 if self._pinned else _DIM_DOUBLINGS):
            # Twice the floats take up to four times as long.
            if trials.best != trial or 4 * trial.seconds > _FINAL_SHARE * trials.left:
                return
            trial = run({"model": model, "dim": 2 * trial.settings["dim"]})

    def _halve(self, ground: _Ground) -> Candidate:
        seconds = _ROUNDS_SHARE * self._trials.left / 3
        candidates = space.first_steps(ground.defaults, ground.graph, self._pinned)
        if len(candidates) == 1:
            return {}
        arena = self._arena(ground, candidates, seconds)
        candidates = space.first_steps(arena.defaults, ground.graph, self._pinned)
        results = self._round(1, arena, candidates, seconds, _LARGEST_ROUND / 4)
        candidates = _distinct([*space.combined_steps(results), *_leaders(results, 4)])[:4]
        results = self._round(2, arena, candidates, seconds, _LARGEST_ROUND / 2)
        candidates = _leaders(results, 2)
        if arena.defaults["n3"] and "n3" not in self._pinned:
            candidates = _distinct([*candidates, space.with_more_n3(candidates[0])])
        return _leaders(self._round(3, arena, candidates, seconds, _LARGEST_ROUND), 1)[0]

    def _arena(self, ground: _Ground, candidates: list[Candidate], seconds: float) -> _Ground:
        """Where a first round of `seconds` is run: on the graph itself, or on a dense core."""
        need = sum(self._seconds(ground, each, _SMALLEST_USEFUL_SIZE) for each in candidates)
        edges = ground.graph.edge_count("train")
        # A smaller graph gets more epochs by default.
        share = max(seconds / need / 4, _MIN_CORE_EDGES / edges)
        if need <= seconds or share > 1 / 4:
            return ground
        self._job.progress.note(f"searching on a dense core of about {round(share * edges)} edges")
        core = dense_core(ground.graph, share, self._trials.folder, self._job)
        try:
            self._trials.protocol(core)
        except InputError:
            # The core has no validation edge, or none of --relation.
            return ground
        shape = {name: ground.defaults[name] for name in ("model", "dim")}
        probe = self._probe(shape | self._pinned, core)
        return ground if probe.error else _Ground.probed(core, probe)

    def _round(
        self,
        number: int,
        ground: _Ground,
        candidates: list[Candidate],
        seconds: float,
        largest: float,
    ) -> list[Result]:
        """Run all candidates at one size, to compare fairly. If time runs out, skip the last."""
        trials = self._trials
        size = self._largest_size(ground, candidates, seconds, largest)
        end = trials.elapsed + _ROUND_SLACK * seconds
        results: list[Result] = []
        for candidate in candidates:
            if results and trials.elapsed + self._seconds(ground, candidate, size) > end:
                break
            flags = self._flags(ground, candidate, size)
            trial = self._same_trial(ground, flags) or trials.run(
                f"round {number}", flags, ground.graph
            )
            results.append(Result(candidate, trial.score))
        return results

    def _final(self, ground: _Ground, winner: Candidate) -> None:
        trials = self._trials
        if trials.best and self._seconds(ground, winner, _SMALLEST_SIZE) > trials.left:
            return
        has_room = self._seconds(ground, winner, 1) < _FINAL_SHARE * trials.left
        will_polish = has_room and self._can_polish(ground, ground.defaults)

        def largest_size() -> float:
            seconds = (_FINAL_SHARE if will_polish else _LAST_STEP_SHARE) * trials.left
            return self._largest_size(ground, [winner], seconds, _LARGEST_FINAL)

        if (size := largest_size()) < _LARGEST_FINAL:
            # A larger model trains at another rate than the forecast's, often a better one.
            self._probe(self._flags(ground, winner, size), ground.graph)
        self._run_long("final", ground, self._flags(ground, winner, largest_size()))

    def _can_polish(self, ground: _Ground, settings: Flags) -> bool:
        has_all = negatives_of(settings, ground.graph) >= max(ground.graph.layout.sizes)
        return not has_all and not {"negatives", "epochs"} & set(self._pinned)

    def _polish(self, ground: _Ground, best: Trial) -> None:
        """A short further run with many negatives removes the bias of a small sample."""
        if not self._can_polish(ground, best.settings):
            return
        forecast, seconds = self._forecast(ground.graph), _LAST_STEP_SHARE * self._trials.left
        same = space.flags_of({}, best.settings) | {"dim": best.settings["dim"]} | self._pinned
        for factor in (8, 4, 2):
            negatives = at_most_all(factor * best.settings["negatives"], ground.graph)
            for epochs in range(math.ceil(best.settings["epochs"] / 8), 0, -1):
                flags = same | {"negatives": negatives, "epochs": epochs}
                if forecast.total(best.settings | flags) <= seconds:
                    self._run_long("polish", ground, flags, init=best)
                    return

    def _probe(self, flags: Flags, graph: Graph) -> Trial:
        """The start of a run, which shows its settings and its rate."""
        # A short run would do all of a long one's moves of N3, and seem slow.
        flags = flags | {"n3": _PROBE_N3}
        seconds = min(10, max(0.2, self._options.max_time / 200))
        trial = self._trials.run(PROBE, flags | {"max_time": seconds}, graph)
        edges = trial.edges_per_second * trial.train_seconds
        was_cut_short = not trial.error and trial.seconds >= seconds
        if not was_cut_short or edges >= _PROBE_STEPS * trial.settings["batch_size"]:
            return trial
        # Making the model took the time, and the first steps are slow.
        return self._trials.run(PROBE, flags | {"max_time": seconds + trial.seconds}, graph)

    def _run_long(
        self, step: str, ground: _Ground, flags: Flags, init: Trial | None = None
    ) -> Trial:
        """A run that may overrun gets a limit. Any other repeats to the byte, so gets none."""
        if not init and (same := self._same_trial(ground, flags)):
            return same
        forecast, left = self._forecast(ground.graph), self._trials.left
        settings = _settings(ground, flags)
        if 2 * forecast.total(settings) > left:
            limit = left - _CLOSING_SECONDS - 2 * forecast.overhead(settings)
            flags = flags | {"max_time": round(max(limit, left / 2, 0.1), 1)}
        return self._trials.run(step, flags, ground.graph, init=init)

    def _same_trial(self, ground: _Ground, flags: Flags) -> Trial | None:
        """A trial that had these settings already, however its flags spelt them."""

        def settings_of(given: Flags) -> list[object]:
            settings = _settings(ground, given)
            # A penalty that was left to `auto` does not stay where the default run's ended.
            n3 = given.get("n3") if space.adapts_n3(ground.defaults) else settings["n3"]
            return [n3, *(settings[name] for name in TUNABLE if name != "n3")]

        on_core = ground.graph != self._trials.graph
        return next(
            (
                each
                for each in self._trials.done
                if each.step != PROBE
                and not each.is_of_another_family
                and (each.on_core, each.init) == (on_core, None)
                and settings_of(each.flags) == settings_of(flags)
            ),
            None,
        )

    def _largest_size(
        self,
        ground: _Ground,
        candidates: list[Candidate],
        seconds: float,
        size: float,
    ) -> float:
        while size > _SMALLEST_SIZE and seconds < sum(
            self._seconds(ground, each, size) for each in candidates
        ):
            size *= _SIZE_STEP
        return size

    def _flags(self, ground: _Ground, candidate: Candidate, size: float) -> Flags:
        flags = candidate if self._is_grid else space.flags_of(candidate, ground.defaults)
        flags = flags | self._pinned
        if size == 1:
            return flags
        # Relation prediction costs time, but must not cost a candidate epochs that others get.
        settings, given = _settings(ground, flags) | {"relation_weight": 0}, self._options.values
        return flags | resized(settings, size, given, ground.graph, self._job.memory)

    def _seconds(self, ground: _Ground, candidate: Candidate, size: float) -> float:
        settings = _settings(ground, self._flags(ground, candidate, size))
        return self._forecast(ground.graph).total(settings)

    def _forecast(self, graph: Graph) -> Forecast:
        on_core = graph != self._trials.graph
        known = [
            each
            for each in self._trials.done
            if each.on_core == on_core and not each.error and not each.is_of_another_family
        ]
        # One trial may have been held up. Hope costs little, since a long run has its own limit.
        fastest = max(
            known[-2:], key=lambda each: each.edges_per_second * edge_work(each.settings, graph)
        )
        return Forecast(graph, fastest)


def _settings(ground: _Ground, flags: Flags) -> Flags:
    return ground.defaults | {name: value for name, value in flags.items() if value is not None}


def _leaders(results: list[Result], count: int) -> list[Candidate]:
    return [each.candidate for each in sorted(results, key=lambda each: -each.score)[:count]]


def _distinct(candidates: list[Candidate]) -> list[Candidate]:
    return [each for index, each in enumerate(candidates) if each not in candidates[:index]]
