"""The public Python interface. Each method of `Workspace` is one command of `miptrack`.

A method imports its job when it is called, so that a quick method never loads a heavy library.
"""

import math
import os
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tracker.durations import parse_duration
from tracker.errors import UsageError
from tracker.jobs.progress import Progress
from tracker.runs import parse_objective
from tracker.store.database import Store
from tracker.store.records import IMPORTED_MACHINE, Scenario, require_scenario, resolve_family

if TYPE_CHECKING:
    import pandas as pd

    from tracker.cssp.recommender import Recommendation, Recommender
    from tracker.execution.solving import Solved
    from tracker.importing.instances import FeatureSource
    from tracker.jobs.add import Added
    from tracker.jobs.collect import Collected
    from tracker.jobs.evaluate import Evaluation
    from tracker.jobs.import_results import ImportResult
    from tracker.jobs.prune import Pruned
    from tracker.jobs.reproduce import Reproduction
    from tracker.jobs.train import Trained
    from tracker.jobs.tune import InitialDesign
    from tracker.jobs.tune_result import Tuned
    from tracker.registry.scenarios import ResolvedSetup
    from tracker.spaces.space import Value

File = str | Path
Files = File | Sequence[File]
Duration = str | float
"""Seconds, or text such as `90s`, `10m` or `1h30m`."""
_COLLECT_TIME_LIMIT_SECONDS = 60.0


class Workspace:
    """A directory that holds `miptrack.duckdb`, `miptrack.files/` and `mlruns/`.

    In every method, `family` names the family to work on. It defaults to the family of the given
    files, or to the only one. `seed` seeds miptrack's own random choices, not the solver's.

    Args:
        path: The directory, created on first use. Defaults to `MIPTRACK_WORKSPACE`, or else to the
            current directory.
        progress: Receives messages and progress updates. By default they are discarded.
        mirror: If False, jobs leave the update of MLflow to a later job, or to `ui`.
    """

    def __init__(
        self, path: File | None = None, *, progress: Progress | None = None, mirror: bool = True
    ) -> None:
        self.path = Path(path or os.environ.get("MIPTRACK_WORKSPACE") or ".").expanduser().resolve()
        self._store = Store(self.path)
        self._progress = progress or Progress()
        self._is_mirror_enabled = mirror

    def add(
        self,
        paths: Files = (),
        *,
        family: str | None = None,
        features: FeatureSource | None = None,
        splits: File | None = None,
    ) -> Added:
        """Register model files as instances, and compute their features.

        Args:
            paths: MPS or LP files, or directories of them.
            features: Your own features, as a table or as a mapping by instance name.
            splits: A table that assigns instances to a data split or to a group.
        """
        from tracker.jobs.add import add_instances

        return add_instances(
            self._store, _to_paths(paths), family, features, _to_path(splits), self._progress
        )

    def tune(
        self,
        paths: Files = (),
        *,
        budget: Duration = "10m",
        family: str | None = None,
        features: FeatureSource | None = None,
        splits: File | None = None,
        search: str = "default",
        openers: InitialDesign | Mapping[str, InitialDesign] | None = None,
        jobs: int | None = None,
        scheduler: str | None = None,
        seed: int = 0,
        solver: str | None = None,
        time_limit: Duration | None = None,
        gap: float | None = None,
        threads: int | None = None,
        fix: Mapping[str, Value] | None = None,
        objective: str | None = None,
        space: File | None = None,
        baseline: File | None = None,
    ) -> Tuned:
        """Add the files, search, train, validate and test a version, and write a settings file.

        `paths`, `features` and `splits` are as in `add`. The arguments from `solver` on are the
        setup: the family remembers them, and None keeps the remembered value.

        Args:
            budget: Wall time of the whole call.
            search: `default` (Bayesian optimisation), `paramils` or `random`.
            openers: The initial design, as choices in the space, in place of the built-in one.
                A list is for the first solver; a mapping has a list by solver name.
            jobs: The number of runs at a time. Defaults to as many as the cores allow.
            scheduler: The address of a Dask scheduler whose workers make the runs.
            solver: `scip`, `highs`, `cplex`, `gurobi` or the name of a plug-in; several of them
                separated by commas; or `auto` for all that are installed and licensed.
            time_limit: Time limit of each run.
            gap: Relative stopping gap of each run; 0.01 is 1%.
            threads: Thread count of each run.
            fix: Native parameters or presets for every run. An empty mapping clears them.
            objective: The cost to minimise, such as `time` or `primal_dual_integral`.
            space: A TOML or `.pcs` file, or the name of a built-in space.
            baseline: The settings file to compare with, in place of the solver's default.
        """
        start_time = time.monotonic()
        from tracker.evaluation.budget import TuningBudget
        from tracker.execution.preparation import open_runner
        from tracker.jobs.add import add_inputs, find_family, preload_tuning_modules
        from tracker.registry.scenarios import SetupOptions, compute_default_time_limit
        from tracker.registry.solver_lists import resolve_setups

        _check_minimum(0, seed=seed)
        _check_minimum(1, jobs=jobs)
        store, progress, files = self._store, self._progress, _to_paths(paths)
        budget_seconds = parse_duration(budget, "budget")
        options = SetupOptions(solver, time_limit, gap, threads, fix, objective, space, baseline)
        with self._mirror_job(TuningBudget(start_time, budget_seconds, 1).hard_deadline):
            from threadpoolctl import threadpool_limits

            from tracker.search.driver import parse_search_name

            search = parse_search_name(search)
            limit = compute_default_time_limit(
                budget_seconds, parse_objective(objective) if objective else None
            )
            family = find_family(store, files, family)
            resolve = partial(resolve_setups, store, family, options, limit, progress.note)
            with open_runner(resolve, jobs, scheduler, progress) as (setups, runner):
                add_inputs(
                    store,
                    files,
                    family,
                    features,
                    _to_path(splits),
                    progress,
                    preload_tuning_modules,
                )
                from tracker.jobs.tune import tune_family

                time_budget = TuningBudget(start_time, budget_seconds, runner.slots)
                # The search's linear algebra is small, and idle threads would disturb the timings.
                with threadpool_limits(1):
                    return tune_family(
                        store, setups, runner, time_budget, search, seed, openers, progress
                    )

    def collect(
        self,
        paths: Files = (),
        *,
        design: str = "grid",
        configurations: int = 50,
        seeds: int = 1,
        family: str | None = None,
        jobs: int | None = None,
        scheduler: str | None = None,
        seed: int = 0,
        solver: str | None = None,
        time_limit: Duration | None = None,
        gap: float | None = None,
        threads: int | None = None,
        fix: Mapping[str, Value] | None = None,
        objective: str | None = None,
        space: File | None = None,
        baseline: File | None = None,
    ) -> Collected:
        """Make the missing runs of a fixed design. The other arguments are as in `tune`.

        Args:
            design: `grid` for every feasible configuration, or `random`.
            configurations: The size of a random design.
            seeds: The number of solver seeds for each configuration and instance.
        """
        from tracker.execution.preparation import open_runner
        from tracker.jobs.add import add_inputs, find_family
        from tracker.jobs.collect import collect, sample_design
        from tracker.registry.scenarios import SetupOptions, load_previous_setups, resolve_scenario

        _check_minimum(1, configurations=configurations, seeds=seeds, jobs=jobs)
        store, progress, files = self._store, self._progress, _to_paths(paths)
        options = SetupOptions(solver, time_limit, gap, threads, fix, objective, space, baseline)
        limit, design = _COLLECT_TIME_LIMIT_SECONDS, design.lower()
        family = find_family(store, files, family)
        with store.read() as session:
            previous = load_previous_setups(session, family, solver)

        def resolve(machine: str) -> list[ResolvedSetup]:
            return [resolve_scenario(family, options, previous, machine, limit)]

        with open_runner(resolve, jobs, scheduler, progress) as ((setup,), runner):
            points = sample_design(setup.scenario, design, configurations, seed, seeds)
            with self._mirror_job():
                add_inputs(store, files, family, None, None, progress)
                return collect(store, setup, runner, design, points, seeds, seed, progress)

    def import_results(
        self,
        source: File,
        *,
        features: File | None = None,
        space: File | None = None,
        time_limit: Duration | None = None,
        family: str | None = None,
        objective: str | None = None,
        solver: str | None = None,
        baseline: str | None = None,
        columns: Mapping[str, str] | None = None,
        statuses: Mapping[str, str] | None = None,
        missing: Sequence[str] = (),
    ) -> ImportResult:
        """Store runs that were measured elsewhere.

        Args:
            source: A CSV or Parquet table, or an ASlib directory.
            features: A table of features by instance name.
            space: The space that the parameter columns belong to.
            time_limit: Time limit that the runs were made with. By default it is inferred.
            objective: The cost to train on. Defaults to `time`.
            solver: The solver that made the runs.
            baseline: The name of the configuration to compare with.
            columns: Maps a column name of the table to miptrack's, `parameter` or `ignore`.
            statuses: Maps a status of the table to miptrack's.
            missing: Cell values that mark a missing value.
        """
        from tracker.jobs.import_results import import_results
        from tracker.registry.versions import refresh_exclusions

        time_limit_seconds = _parse_time_limit(time_limit)
        with self._mirror_job():
            imported = import_results(
                self._store,
                Path(source),
                features=_to_path(features),
                space=_to_path(space),
                time_limit=time_limit_seconds,
                family=family,
                objective=objective,
                solver=solver,
                baseline=baseline,
                columns=columns or {},
                statuses=statuses or {},
                missing=missing,
            )
            refresh_exclusions(self._store, imported.family)
            return imported

    def train(
        self,
        *,
        method: str = "auto",
        family: str | None = None,
        objective: str | None = None,
        where: str | None = None,
        seed: int = 0,
    ) -> Trained:
        """Fit and validate a new version from the stored runs alone.

        Args:
            method: `auto`, `fixed` (one configuration for all instances), `pao` or `pai`.
            objective: The cost to minimise. Defaults to the family's.
            where: An SQL condition on the table `instances` that selects the training instances.
        """
        _check_minimum(0, seed=seed)
        scenario = self._load_scenario(family, objective)
        with self._mirror_job():
            from tracker.jobs.train import train_version
            from tracker.registry.fitting import check_method

            return train_version(self._store, scenario, check_method(method), seed, where)

    def evaluate(
        self,
        *,
        family: str | None = None,
        version: int | None = None,
        seeds: int = 1,
        budget: Duration | None = None,
        jobs: int | None = None,
    ) -> Evaluation:
        """Score a version on the test set, and make the runs that are missing for that.

        Args:
            version: Defaults to the latest. With no version yet, `auto` is cross-validated.
            seeds: The number of solver seeds for each test instance.
            budget: Wall time for the missing runs. By default there is no limit.
            jobs: The number of runs at a time.
        """
        from tracker.execution.pool import Pool
        from tracker.execution.preparation import get_default_jobs
        from tracker.jobs.evaluate import evaluate_version, load_version_or_latest

        _check_minimum(1, version=version, seeds=seeds, jobs=jobs)
        budget_seconds = math.inf if budget is None else parse_duration(budget, "budget")
        loaded = load_version_or_latest(self._store, self._load_scenario(family).family, version)
        if loaded is None:
            return self.compare(["auto"], family=family)[0]
        setup = loaded.scenario.setup
        worker_count = jobs or (1 if setup.machine == IMPORTED_MACHINE else get_default_jobs(setup))
        with self._mirror_job(), closing(Pool(worker_count)) as pool:
            return evaluate_version(
                self._store, loaded, pool, seeds, budget_seconds, self._progress
            )

    def compare(
        self,
        methods: Sequence[str],
        *,
        family: str | None = None,
        objective: str | None = None,
        seed: int = 0,
    ) -> list[Evaluation]:
        """Cross-validate `methods` of `train` on the stored folds, as `evaluate --method` does."""
        from tracker.jobs.evaluate import cross_validate
        from tracker.registry.fitting import check_method

        _check_minimum(0, seed=seed)
        method_names = list(dict.fromkeys(map(check_method, methods))) or ["auto"]
        scenario = self._load_scenario(family, objective)
        with self._mirror_job():
            return cross_validate(self._store, scenario, method_names, seed, self._progress)

    def reproduce(
        self,
        *,
        family: str | None = None,
        objective: str | None = None,
        repetitions: int = 10,
        seed: int = 0,
    ) -> Reproduction:
        """Run the paper's experiment `repetitions` times on stored runs, and return its Table 1."""
        from tracker.jobs.reproduce import reproduce

        self._load_scenario(family, objective)  # fails before MLflow is started
        with self._mirror_job():
            return reproduce(
                self._store,
                family=family,
                objective=objective,
                repetitions=repetitions,
                seed=seed,
                progress=self._progress,
            )

    def recommend(
        self,
        targets: Files,
        *,
        features: FeatureSource | None = None,
        output: File | None = None,
        model: File | None = None,
        family: str | None = None,
        version: int | None = None,
        require: Sequence[str] = (),
        forbid: Sequence[str] = (),
        formulation: str | None = None,
        solver: str | None = None,
    ) -> list[Recommendation]:
        """Return a configuration for each instance.

        Args:
            targets: Model files, directories of them, or names of stored instances.
            features: Your own features, as a table or as a mapping by instance name.
            output: Where to write the solver's own settings file.
            model: A file from `export` to use in place of the workspace. Nothing is recorded.
            version: The version to use in place of the champion.
            require: `NAME=VALUE` choices that the configuration must make.
            forbid: `NAME=VALUE` choices, or comma-separated combinations, that it must not make.
            formulation: One of the paper's CSSP formulations, for a PaO or PaI version.
            solver: The solver, if nothing is tuned yet. Otherwise it must be the family's.
        """
        from tracker.serving.targets import find_targets

        instances = find_targets(self._store, _to_paths(targets) if model else _to_list(targets))
        self._check_output(output, [*(target.path for target in instances), features, model])
        from tracker.jobs.recommend import recommend_configurations
        from tracker.serving.options import RecommendationOptions

        options = RecommendationOptions.from_feature_source(
            features, family=family, version=version, require=require, forbid=forbid,
            formulation=formulation, solver=solver,
        )  # fmt: skip
        output_path, model_path = _to_path(output), _to_path(model)
        return recommend_configurations(
            self._store, instances, options, output_path, model_path, self._progress
        )

    def solve(
        self,
        file: File,
        *,
        time_limit: Duration | None = None,
        gap: float | None = None,
        solution: File | None = None,
        features: FeatureSource | None = None,
        family: str | None = None,
        version: int | None = None,
        require: Sequence[str] = (),
        forbid: Sequence[str] = (),
        formulation: str | None = None,
        solver: str | None = None,
    ) -> Solved:
        """Solve a model file with the recommended configuration, and check and record the answer.

        The arguments from `features` on are as in `recommend`.

        Args:
            time_limit: Time limit of this solve. By default only the baseline's applies.
            gap: Relative stopping gap of this solve, in place of the family's.
            solution: Where to write the solution, if there is one.
        """
        from tracker.serving.targets import find_targets

        if Path(file).is_dir():
            raise UsageError(f"{file} is a directory; `solve` takes one model file.")
        (target,) = find_targets(self._store, [Path(file)], will_solve=True)
        self._check_output(solution, [file, features])
        from tracker.jobs.solve import solve_file
        from tracker.serving.options import RecommendationOptions

        options = RecommendationOptions.from_feature_source(
            features, family=family, version=version, require=require, forbid=forbid,
            formulation=formulation, solver=solver, gap=gap,
        )  # fmt: skip
        limit = _parse_time_limit(time_limit)
        return solve_file(self._store, target, options, limit, _to_path(solution), self._progress)

    def recommend_model(
        self,
        model: object,
        *,
        name: str | None = None,
        features: Mapping[str, float | None] | None = None,
        family: str | None = None,
        version: int | None = None,
        require: Sequence[str] = (),
        forbid: Sequence[str] = (),
        formulation: str | None = None,
        solver: str | None = None,
    ) -> Recommendation:
        """Return a configuration for a model object. The other arguments are as in `recommend`.

        Args:
            model: A PySCIPOpt model, a Pyomo model or a PuLP problem.
            name: The instance name to record. Defaults to the model's own.
            features: Your own features of this model, by feature name.
        """
        from tracker.adapters.solving import recommend_for_model
        from tracker.serving.options import RecommendationOptions

        options = RecommendationOptions(
            common_features=features or {}, family=family, version=version, require=require,
            forbid=forbid, formulation=formulation, solver=solver,
        )  # fmt: skip
        return recommend_for_model(self._store, model, options, name, self._progress)

    def solve_model(
        self,
        model: object,
        *,
        name: str | None = None,
        time_limit: Duration | None = None,
        gap: float | None = None,
        features: Mapping[str, float | None] | None = None,
        family: str | None = None,
        version: int | None = None,
        require: Sequence[str] = (),
        forbid: Sequence[str] = (),
        formulation: str | None = None,
        solver: str | None = None,
    ) -> Solved:
        """Solve a model object, and load the solution into it.

        The arguments are as in `recommend_model` and `solve`.
        """
        from tracker.adapters.solving import solve_model
        from tracker.serving.options import RecommendationOptions

        options = RecommendationOptions(
            common_features=features or {}, family=family, version=version, require=require,
            forbid=forbid, formulation=formulation, solver=solver, gap=gap,
        )  # fmt: skip
        limit = _parse_time_limit(time_limit)
        return solve_model(self._store, model, options, name, limit, self._progress)

    def recommender(self, *, family: str | None = None, version: int | None = None) -> Recommender:
        """Return the champion, or `version`, as an object that recommends and records nothing."""
        from tracker.registry.versions import load_version

        with self._store.read(allow_stale=True) as session:
            family = resolve_family(session, family)
            if loaded := load_version(session, family, version):
                return loaded.recommender
        raise UsageError(f"{family} has no champion yet. Make one with `tune` or `train`.")

    def export(self, file: File, *, family: str | None = None, version: int | None = None) -> Path:
        """Write the champion, or `version`, to `file` for `Recommender.load`; return its path."""
        from tracker.serving.output_files import write_text

        self._check_output(file)
        return write_text(Path(file), self.recommender(family=family, version=version).to_json())

    def models(self, *, family: str | None = None) -> list[dict[str, Any]]:
        """Return the rows of the view `version_comparison`, for one family or for all."""
        from tracker.registry.versions import list_versions

        return list_versions(self._store, family)

    def promote(self, version: int, *, family: str | None = None) -> None:
        """Make `version` the champion, and its setup the family's."""
        from tracker.registry.versions import promote_version

        _check_minimum(1, version=version)
        family = self._load_scenario(family).family
        with self._mirror_job(), self._store.write() as session:
            promote_version(self._store, session, family, version, "chosen by the user")

    def families(self) -> list[str]:
        """Return the names of the families that have added or imported instances."""
        if not self._store.exists():
            return []
        with self._store.read(allow_stale=True) as session:
            return [
                row["family"] for row in session.fetch_rows("select_families") if row["is_started"]
            ]

    def status(self, *, family: str | None = None) -> list[dict[str, Any]]:
        """Return a summary of what is stored, as one row for `family` or for each family."""
        from tracker.jobs.status import get_status

        return get_status(self._store, family, self._progress)

    def sql(self, query: str, parameters: Sequence[object] = ()) -> pd.DataFrame:
        """Return the result of a read-only query. `parameters` fill its question marks."""
        with self.cursor(query, parameters) as cursor:
            return cursor.df()

    @contextmanager
    def cursor(self, query: str, parameters: Sequence[object] = ()) -> Iterator[Any]:
        """Yield the result of `sql` as a DuckDB cursor, which blocks writers while it is open."""
        with self._store.read(allow_stale=True) as session, session.translate_query_errors():
            yield session.execute_sql(query, parameters)

    def prune(
        self, *, older_than: Duration = "30d", added: bool = False, family: str | None = None
    ) -> Pruned:
        """Delete the stored copies of old instances, and keep their runs and features.

        Args:
            older_than: The minimum time since an instance was registered; 0 selects all.
            added: Whether to include added instances, besides those that were only solved.
        """
        from tracker.jobs.prune import prune_instances

        is_zero = re.fullmatch(r"0(\.0+)?[smhd]?", str(older_than))
        age_seconds = 0.0 if is_zero else parse_duration(older_than, "age")
        return prune_instances(self._store, family, age_seconds, added)

    def report(self, output: File | None = None, *, family: str | None = None) -> Path:
        """Write a family's HTML report to `output` or to the workspace, and return its path."""
        from tracker.report.page import render_report
        from tracker.serving.output_files import sanitize_file_name, write_text

        family = self._load_scenario(family).family
        path = _to_path(output) or self.path / f"{sanitize_file_name(family)}.report.html"
        self._check_output(path)
        return write_text(path, render_report(self._store, family))

    def ui(self, *, port: int = 5000, open_browser: bool = True) -> None:
        """Update MLflow, and serve its UI on the loopback `port` until interrupted."""
        from tracker.jobs.ui import serve_ui

        serve_ui(self._store, port, open_browser, self._progress)

    def demo(self, *, budget: Duration = "3m") -> tuple[Tuned, Solved]:
        """Generate hydro schedules in `demo/`, tune SCIP and HiGHS on them, and solve a new one."""
        from tracker.jobs.demo import generate_demo_instances

        training_directory, new_file = generate_demo_instances(self.path)
        tuned = self.tune(training_directory, budget=budget, solver="scip,highs")
        return tuned, self.solve(new_file, family=tuned.family)

    def _check_output(self, output: File | None, inputs: Sequence[object] = ()) -> None:
        """Refuse an `output` that would overwrite data. `inputs` that are no paths are ignored."""
        if output is not None:
            from tracker.serving.output_files import check_output_path

            paths = [Path(value) for value in inputs if isinstance(value, str | Path)]
            check_output_path(Path(output), paths, self.path)

    def _mirror_job(self, deadline: float = math.inf) -> AbstractContextManager[None]:
        from tracker.tracking.process import mirror_to_mlflow

        if not self._is_mirror_enabled:
            return nullcontext()
        return mirror_to_mlflow(self._store, self._progress, deadline)

    def _load_scenario(self, family: str | None, objective: str | None = None) -> Scenario:
        with self._store.read() as session:
            return require_scenario(session, family, objective)


def _to_list(files: Files) -> list[File]:
    return [files] if isinstance(files, str | Path) else list(files)


def _to_paths(files: Files) -> list[Path]:
    return [Path(file) for file in _to_list(files)]


def _to_path(file: File | None) -> Path | None:
    return None if file is None else Path(file)


def _parse_time_limit(time_limit: Duration | None) -> float | None:
    return None if time_limit is None else parse_duration(time_limit, "time limit")


def _check_minimum(minimum: int, **arguments: int | None) -> None:
    for name, value in arguments.items():
        if value is not None and not minimum <= value < 2**31:
            raise UsageError(f"{name} must be an integer of at least {minimum}, not {value}.")
