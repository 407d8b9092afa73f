"""Score several policies on the same held-out cases, making the runs that are missing."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from tracker.evaluation.cases import (
    Case,
    CaseResults,
    CaseRun,
    CaseRunner,
    ComparedConfigurations,
    EvaluationBudget,
    UsableCases,
)
from tracker.execution.machine_load import is_machine_busy
from tracker.ids import generate_id
from tracker.runs import RunStatus
from tracker.spaces.configuration import Configuration
from tracker.store.database import Store
from tracker.store.records import Scenario, Setup, load_features
from tracker.store.session import Session, get_utc_now

REFERENCE_POLICIES = ("default", "baseline", "untuned", "champion")
"""The policies that others are measured against, as in the macro `is_reference_policy`."""
_MAX_COMMAND_TIME_SPAN_SECONDS = 0.5
"""The campaigns of one command, one for each solver, start within this time."""

Policy = Mapping[int, Configuration]
"""The configuration for each instance id."""


@dataclass(frozen=True)
class Comparison:
    """The policies of one evaluation."""

    policies: Mapping[str, Policy]
    """By name. It includes `default`."""
    other_setups: Sequence[Setup] = ()
    """For the configurations of solvers other than the scenario's."""
    cap_factor: float = math.inf
    """See `ComparedConfigurations.cap_factor`. It applies only to the objective `time`."""
    min_cap_factor: float = math.inf

    def build_compared(self, instance_id: int, is_time: bool) -> ComparedConfigurations:
        """Return the configurations that the policies choose for `instance_id`."""
        choices = {name: policy[instance_id] for name, policy in self.policies.items()}
        configurations = {choice.configuration_id: choice for choice in choices.values()}
        challenger_ids = {
            choice.configuration_id
            for name, choice in choices.items()
            if name not in REFERENCE_POLICIES or not is_time
        }
        return ComparedConfigurations(
            configurations,
            frozenset(configurations.keys() - challenger_ids),
            self.cap_factor,
            self.min_cap_factor,
        )


@dataclass(frozen=True)
class EvaluationKey:
    """What an evaluation measures. The fields are columns of `picks`."""

    side: str
    holds_out: str
    model_version: int | None
    campaign_id: int | None


def evaluate_policies(
    store: Store,
    scenario: Scenario,
    comparison: Comparison,
    evaluation_key: EvaluationKey,
    budget: EvaluationBudget | None,
) -> tuple[int, UsableCases]:
    """Store what each policy picks for each case, and return the evaluation id and the cases.

    With a `budget`, new cases are run; without one, only stored runs are used.
    """
    policies = comparison.policies
    setups = {setup.solver: setup for setup in (*comparison.other_setups, scenario.setup)}
    setup_ids = {solver: setup.setup_id for solver, setup in setups.items()}
    compared = {
        instance_id: comparison.build_compared(instance_id, scenario.objective.is_time)
        for instance_id in policies["default"]
    }
    with store.read() as session:
        stored = _load_stored_cases(session, scenario, setup_ids.values(), compared, evaluation_key)
    usable_cases = stored.complete
    if budget:
        store.record_rows(setups=[setup.to_row() for setup in setups.values()])
        with store.read() as session:
            first_seed = session.fetch_column(
                "select_unused_seed", setup_ids=[*setup_ids.values()]
            )[0]
            instance_ids = _order_instances(session, compared)
        new_cases = _generate_new_cases(
            instance_ids, [*usable_cases.results], budget.case_count, first_seed
        )
        if evaluation_key.side == "test":  # its interval does not allow for drift of the machine
            stored.partial.clear()
        CaseRunner(budget, compared, setups, usable_cases).run_cases(
            map(stored.substitute_partial_case, new_cases),
            f"checking on the {evaluation_key.side} set",
        )
    cases = list(usable_cases.results)
    if budget is None:
        # A pick without a run is stored too, and is reported as unmeasured.
        for instance_id in compared.keys() - {instance_id for instance_id, _ in cases}:
            baseline_id = policies["default"][instance_id].configuration_id
            partial_cases = stored.partial[instance_id].items()
            seeds = [seed for seed, runs in partial_cases if baseline_id in runs]
            cases += [(instance_id, seed) for seed in seeds or [0]]

    evaluation_id = generate_id()
    shared_columns = (
        scenario.key_columns
        | vars(evaluation_key)
        | {"evaluation_id": evaluation_id, "created_at": get_utc_now()}
    )
    picks = [
        shared_columns
        | {"policy": name, "instance_id": instance_id, "seed": seed}
        | {"configuration_id": policy[instance_id].configuration_id}
        | {"setup_id": setup_ids[policy[instance_id].solver]}
        for name, policy in policies.items()
        for instance_id, seed in cases
    ]
    with store.write() as session:
        session.insert("picks", picks)
        keys = {"setup_id": scenario.setup.setup_id, "objective": scenario.objective}
        session.execute("insert_oracle_picks", evaluation_id=evaluation_id, **keys)
        session.execute("delete_partial_oracle", evaluation_id=evaluation_id)
    return evaluation_id, usable_cases


@dataclass(frozen=True)
class _StoredCases:
    """The cases for which earlier campaigns have made runs."""

    complete: UsableCases
    partial: dict[int, dict[int, CaseResults]]
    """The uncapped runs of each other case, by instance id and seed."""

    def substitute_partial_case(self, case: Case) -> tuple[Case, CaseResults]:
        """Return the instance's partial case with the most runs, once, or else `case` with none."""
        instance_id, _ = case
        if not (runs_by_seed := self.partial[instance_id]):
            return case, {}
        seed = max(runs_by_seed, key=lambda seed: len(runs_by_seed[seed]))
        return (instance_id, seed), runs_by_seed.pop(seed)


def _load_stored_cases(
    session: Session,
    scenario: Scenario,
    setup_ids: Collection[int],
    compared: Mapping[int, ComparedConfigurations],
    evaluation_key: EvaluationKey,
) -> _StoredCases:
    """Return the reusable cases.

    These are all cases on held-out instances, and those of the version's earlier evaluations on
    this side, so that its evidence accumulates.
    """
    rows = session.fetch_rows(
        "select_case_runs",
        setup_ids=list(setup_ids),
        instance_ids=list(compared),
        configuration_ids=list({id_ for c in compared.values() for id_ in c.configurations}),
        family=scenario.family,
        objective=scenario.objective,
        version=evaluation_key.model_version,
        side=evaluation_key.side,
        holds_out=evaluation_key.holds_out,
    )
    results: dict[Case, CaseResults] = defaultdict(dict)
    accepted_runs, busy_runs, command_times = set(), set(), defaultdict(list)
    for row in rows:
        case, configuration_id = (row["instance_id"], row["seed"]), row["configuration_id"]
        if configuration_id in compared[row["instance_id"]].configurations:
            results[case][configuration_id] = CaseRun(row["status"], row["seconds"])
            command_times[case].append(row["command_time"])
            if row["is_picked"]:
                accepted_runs.add((case, configuration_id))
            if is_machine_busy(row["seconds"], row["cpu_seconds"]):
                busy_runs.add((case, configuration_id))
    stored = _StoredCases(UsableCases(), defaultdict(dict))
    for case, runs in results.items():
        instance_id, seed = case
        configuration_ids = compared[instance_id].configurations
        uncapped = {id_: run for id_, run in runs.items() if run.status != RunStatus.CAPPED}
        if compared[instance_id].is_usable(runs) or all(
            (case, id_) in accepted_runs for id_ in configuration_ids
        ):
            stored.complete.results[case] = runs
            time_span = max(command_times[case]) - min(command_times[case])
            stored.complete.reused_count += time_span > _MAX_COMMAND_TIME_SPAN_SECONDS
        # A run on a busy machine is comparable only with the runs that were interleaved with it.
        elif uncapped and not any((case, id_) in busy_runs for id_ in uncapped):
            stored.partial[instance_id][seed] = uncapped
    return stored


def _order_instances(session: Session, instance_ids: Collection[int]) -> list[int]:
    """Return the largest instance, so that no gain is confirmed without it, and then the others.

    Instance ids are hashes, so their order is a random order that every version shares.
    """
    ordered_ids = sorted(instance_ids)
    sizes = [vector.get("nonzeros") or 0 for vector in load_features(session, ordered_ids)]
    return [ordered_ids.pop(sizes.index(max(sizes))), *ordered_ids]


def _generate_new_cases(
    instance_ids: Sequence[int], stored: Sequence[Case], target_count: int, first_seed: int
) -> Iterator[Case]:
    """Yield new cases, one seed at a time, until they and `stored` number `target_count`."""
    counts = Counter(instance_id for instance_id, _ in stored)
    # Instances without a case come first, however many seeds the others have.
    unmeasured = [instance_id for instance_id in instance_ids if not counts[instance_id]]
    unmeasured = unmeasured[: max(0, target_count - len(counts))]
    yield from ((instance_id, first_seed) for instance_id in unmeasured)
    case_count = len(stored) + len(unmeasured)
    for seed_offset in range(1, target_count):
        for instance_id in instance_ids:
            if case_count < target_count and counts[instance_id] <= seed_offset:
                case_count += 1
                yield instance_id, first_seed + seed_offset
