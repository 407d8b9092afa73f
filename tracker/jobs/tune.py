"""The `tune` command: split, search, fit, validate, register, test and write a settings file."""

import dataclasses
import math
from collections.abc import Mapping, Sequence

from tracker.durations import format_duration
from tracker.errors import UsageError
from tracker.evaluation.budget import MAX_VALIDATION_CASES, TuningBudget, ValidationEstimate
from tracker.evaluation.cases import EvaluationBudget
from tracker.evaluation.gain_test import GainTest
from tracker.evaluation.promotion import POLICY_NAMES, PromotionDecision
from tracker.evaluation.splits import DataSplit, split_instances
from tracker.evaluation.validation import SetupRequest, ValidationResult, validate_candidate
from tracker.execution.campaign import Campaign
from tracker.execution.capabilities import filter_capable_setups
from tracker.execution.pool import Runner
from tracker.execution.preparation import list_runnable_instances
from tracker.formatting import format_count, list_examples
from tracker.jobs.evaluate import Evaluation, Speedup, evaluate_on_test_set, load_speedup
from tracker.jobs.progress import Progress
from tracker.jobs.train import FittedCandidate, Trained, fit_candidate, register_version
from tracker.jobs.tune_result import Tuned, UnconfirmedCandidate, build_result, write_settings_file
from tracker.jobs.tune_search import measure_baselines, search_configurations, select_references
from tracker.registry.saved_setups import SavedSetup
from tracker.registry.scenarios import ResolvedSetup, localize_scenario
from tracker.registry.versions import Version, activate_setup, load_version
from tracker.search.scheduler import SearchScheduler
from tracker.selection.protocol import PolicyLevel
from tracker.spaces.space import Value, format_value
from tracker.store.database import Store

_ASSUMED_NOISE_STD = 0.3
"""For a search that does not estimate the noise."""
_TEST_SEEDS_PER_INSTANCE = 2
_TARGET_TEST_CASES = 30
_TEST_CAP_FACTOR = 4
"""In the test, a reference is capped at this multiple of the time that the speedup predicts."""

type InitialDesign = Sequence[Mapping[str, Value]]


def tune_family(
    store: Store,
    setups: Sequence[ResolvedSetup],
    runner: Runner,
    budget: TuningBudget,
    search_name: str,
    seed: int,
    initial_design: InitialDesign | Mapping[str, InitialDesign] | None,
    progress: Progress,
) -> Tuned:
    """Tune one or more solvers on a family's instances, and return the result.

    Args:
        store: The workspace's database, to which the instances have been added.
        setups: One for each solver, the baseline solver first. They are saved once a baseline has
            completed a run.
        runner: Executes the solver runs.
        budget: The wall-clock budget of all steps together.
        search_name: The search algorithm: `default`, `paramils` or `random`.
        seed: Seeds the split, the search and the model.
        initial_design: Configurations to run first, by solver or for the first solver alone. By
            default they are those shipped for each solver.
        progress: Receives messages and the elapsed part of the budget.
    """
    progress, family = _BudgetProgress(progress, budget), setups[0].scenario.family
    if not isinstance(initial_design, Mapping):
        first_solver = setups[0].scenario.setup.solver
        initial_design = {} if initial_design is None else {first_solver: initial_design}
    instance_ids = list_runnable_instances(store, family, progress)
    setups = filter_capable_setups(store, setups, instance_ids, runner, progress)
    progress.note(_describe_setups(setups, len(instance_ids), budget))
    data_split = _split_family(store, family, instance_ids, seed)
    options = {"search": search_name, "jobs": runner.slots}
    columns = {"seed": seed, "budget_seconds": budget.seconds, "options": options}
    rows = [setup.scenario.create_campaign_row("tune", **columns) for setup in setups]
    has_champion = _load_champion(store, family) is not None
    with Campaign(store, setups[0].scenario, runner, progress, rows[0]) as campaign:
        for setup, row in zip(setups[1:], rows[1:], strict=True):
            campaign.add_solver(setup.scenario, row)
        scheduler = measure_baselines(campaign, setups, data_split.train, seed, budget)
        estimate = search_configurations(
            scheduler, budget, search_name, initial_design, has_champion
        )
        candidate = fit_candidate(store, campaign.scenario, "auto", data_split.train, seed)
        noise_metric = {"noise_std": estimate.noise_std or _ASSUMED_NOISE_STD}
        candidate = dataclasses.replace(candidate, metrics=candidate.metrics | noise_metric)
        validation = _validate_model(scheduler, candidate, setups[0], data_split, budget, estimate)
        trained, unconfirmed = _register_versions(scheduler, candidate, validation, estimate)
        if len(setups) > 1 and not trained.is_champion:
            # `train` continues with the runs of the best solver
            best = setups[scheduler.drivers.index(scheduler.best_driver)]
            activate_setup(store, SavedSetup(scheduler.best_driver.scenario, best.options))
        validation_gain = _load_validation_gain(scheduler, validation)
        evaluation = _test_champion(scheduler, trained, data_split, budget, estimate)
    # Loaded after the test, which excludes a configuration that gives a wrong answer.
    champion = _load_champion(store, family)
    assert champion
    return build_result(
        scheduler,
        budget,
        estimate,
        trained,
        champion.recommender,
        evaluation,
        validation_gain,
        unconfirmed,
    )


def _split_family(store: Store, family: str, instance_ids: list[int], seed: int) -> DataSplit:
    data_split = split_instances(store, family, instance_ids, seed)
    if not data_split.train:
        raise UsageError(
            f"Every instance of {family} is in the validation or test set, so none is left to "
            "train on. Add more, and mark them `train` in --splits."
        )
    return data_split


def _validate_model(
    scheduler: SearchScheduler,
    candidate: FittedCandidate,
    resolved: ResolvedSetup,
    data_split: DataSplit,
    budget: TuningBudget,
    estimate: ValidationEstimate,
) -> ValidationResult:
    """Return whether `candidate` beats what is in use, on the validation set."""
    campaign = scheduler.campaign
    # Only the objective `time` stops early, so the others get the estimated number of cases.
    is_time = campaign.scenario.objective.is_time
    case_count = MAX_VALIDATION_CASES if is_time else estimate.validation_case_count
    validation_budget = EvaluationBudget(
        campaign,
        max(case_count, len(data_split.validation)),
        budget.run_deadline,
        budget.compute_validation_share(estimate),
        estimate.validation_case_seconds,
    )
    baseline = select_references(scheduler, scheduler.best_driver.solver).get("baseline")
    return validate_candidate(
        campaign.store,
        campaign.scenario,
        candidate.recommender,
        data_split,
        validation_budget,
        GainTest(noise_std=candidate.metrics["noise_std"]),
        is_cross_validated=candidate.is_cross_validated,
        setup_request=SetupRequest(
            resolved.fallback is None, baseline, [d.scenario for d in scheduler.drivers]
        ),
    )


def _load_validation_gain(
    scheduler: SearchScheduler, validation: ValidationResult
) -> Speedup | None:
    """Return the speedup, over what was in use, of the promoted policy or else of the candidate."""
    decision = validation.decision
    reference = "default" if scheduler.best_driver is scheduler.drivers[0] else "baseline"
    is_adopted = decision.is_promoted and not decision.is_unconfirmed
    return load_speedup(
        scheduler.campaign.store,
        validation.evaluation_id or 0,
        "champion" if validation.has_champion else reference,
        POLICY_NAMES[decision.policy_level] if is_adopted else "model",
    )


def _register_versions(
    scheduler: SearchScheduler,
    candidate: FittedCandidate,
    validation: ValidationResult,
    estimate: ValidationEstimate,
) -> tuple[Trained, UnconfirmedCandidate | None]:
    """Store the campaign's versions. Return the first, and the unconfirmed candidate if any.

    A family always has a champion afterwards: if need be, a version that keeps the baseline. An
    unconfirmed candidate is stored unrestricted, so that `evaluate` can confirm it.
    """
    campaign, decision = scheduler.campaign, validation.decision
    store, scenario, recommender = campaign.store, campaign.scenario, candidate.recommender
    if not decision.is_unconfirmed and (decision.is_promoted or validation.has_champion):
        trained = register_version(
            store, scenario, candidate, validation, campaign_id=campaign.campaign_id
        )
        return trained, None
    versions = []
    if decision.is_promoted or not validation.has_champion:
        versions.append(_register_baseline(scheduler, candidate, validation))
    if not decision.is_unconfirmed:
        return versions[0], None
    pending = PromotionDecision(
        recommender.policy_level, False, decision.reason, decision.is_checked
    )
    pending_validation = dataclasses.replace(validation, decision=pending)
    versions.append(
        register_version(
            store, scenario, candidate, pending_validation, campaign_id=campaign.campaign_id
        )
    )
    return versions[0], UnconfirmedCandidate(
        versions[-1].version,
        recommender.solver,
        recommender.space.get_non_default_values(recommender.best_fixed),
        write_settings_file(store, dataclasses.replace(recommender, version=versions[-1].version)),
        estimate.speedup,
    )


def _register_baseline(
    scheduler: SearchScheduler, candidate: FittedCandidate, validation: ValidationResult
) -> Trained:
    """Store and promote a version that keeps the baseline in place of `candidate`."""
    campaign, decision = scheduler.campaign, validation.decision
    is_baseline_kept = scheduler.drivers[0].is_reliable and not decision.is_promoted
    driver = scheduler.drivers[0] if is_baseline_kept else scheduler.best_driver
    if driver is not scheduler.best_driver:
        candidate = fit_candidate(
            campaign.store, driver.scenario, "auto", candidate.instance_ids, candidate.seed
        )
    decision = PromotionDecision(PolicyLevel.DEFAULT, True, decision.reason, decision.is_checked)
    return register_version(
        campaign.store,
        driver.scenario,
        candidate,
        ValidationResult(decision, None, validation.replacement),
        campaign_id=campaign.get_campaign_id(driver.solver),
    )


def _test_champion(
    scheduler: SearchScheduler,
    trained: Trained,
    data_split: DataSplit,
    budget: TuningBudget,
    estimate: ValidationEstimate,
) -> Evaluation:
    """Return the champion's result on the test set, measured in the rest of the budget."""
    campaign = scheduler.campaign
    champion = _load_champion(campaign.store, trained.family)
    assert champion
    case_count = max(_TARGET_TEST_CASES, _TEST_SEEDS_PER_INSTANCE * len(data_split.test))
    test_budget = EvaluationBudget(
        campaign, case_count, budget.run_deadline, 1.0, estimate.test_case_seconds
    )
    # An earlier champion is tested under its own setup, so that its earlier test runs count too.
    scenario = localize_scenario(champion.scenario, campaign.runner.machine)
    expected_speedup = max(1, max(estimate.reference_seconds) / estimate.candidate_seconds)
    return evaluate_on_test_set(
        campaign.store,
        scenario,
        champion.recommender,
        data_split,
        campaign.get_campaign_id(scenario.setup.solver),
        test_budget,
        select_references(scheduler, scenario.setup.solver),
        _TEST_CAP_FACTOR * expected_speedup if trained.is_champion else math.inf,
    )


def _load_champion(store: Store, family: str) -> Version | None:
    with store.read() as session:
        return load_version(session, family)


def _describe_setups(
    setups: Sequence[ResolvedSetup], instance_count: int, budget: TuningBudget
) -> str:
    first = setups[0].scenario
    solvers = ", ".join(
        f"{s.scenario.setup.solver} {s.scenario.setup.solver_version}" for s in setups
    )
    instances, runs = (
        format_count(instance_count, "instance"),
        format_count(budget.worker_count, "run"),
    )
    sentences = [
        f"Tuning {solvers} on {instances} of {first.family} "
        f"for {format_duration(budget.seconds)}, {runs} at a time",
        f"Objective: {first.objective}",
        f"Time limit: {first.setup.time_limit_seconds:g} s",
        f"Gap: {first.setup.stopping_gap:g}",
        f"Threads: {first.setup.threads}",
    ]
    for resolved in setups:
        setup, space = resolved.scenario.setup, resolved.scenario.space
        suffix = f" for {setup.solver}" if len(setups) > 1 else ""
        for label, settings in (
            ("Fixed", setup.fixed),
            ("Baseline", space.to_settings(space.default)),
        ):
            if settings:
                assignments = [f"{name}={format_value(value)}" for name, value in settings.items()]
                sentences.append(f"{label}{suffix}: {list_examples(assignments)}")
        if resolved.options.get("space"):
            parameters = format_count(len(space.parameters), "parameter")
            sentences.append(f"Space{suffix}: {parameters} of your choice")
    return ". ".join(sentences) + "."


class _BudgetProgress(Progress):
    """Reports the elapsed part of the budget in place of each step's own progress."""

    def __init__(self, delegate: Progress, budget: TuningBudget) -> None:
        self._delegate, self._budget = delegate, budget

    def note(self, text: str) -> None:
        self._delegate.note(text)

    def advance(self, done: float, total: float, text: str) -> None:
        self._delegate.advance(self._budget.elapsed_seconds, self._budget.seconds, text)
