"""The baselines of other solvers, with which a version from a multi-solver `tune` is compared.

The policy `baseline` is the baseline of the first solver that the user named. The policy `untuned`
is that of the fastest remaining solver. The version's own solver has the policy `default`.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tracker.errors import MiptrackError
from tracker.evaluation.paired_runs import Comparison, Policy
from tracker.registry.scenarios import localize_setup
from tracker.spaces.configuration import Configuration
from tracker.store.database import Store
from tracker.store.records import Scenario, Setup, load_setup


@dataclass(frozen=True)
class Reference:
    """One configuration for all instances, with the setup that it runs under."""

    setup: Setup
    configuration: Configuration

    @classmethod
    def from_baseline(cls, scenario: Scenario) -> Reference:
        return cls(scenario.setup, scenario.baseline)


def add_references(
    comparison: Comparison, references: Mapping[str, Reference], scenario: Scenario
) -> Comparison:
    """Return `comparison` with a policy for each of `references`, at the scenario's time limit."""
    instance_ids: Sequence[int] = list(comparison.policies["default"])
    policies: dict[str, Policy] = dict(comparison.policies)
    setups = list(comparison.other_setups)
    for name, reference in references.items():
        policies[name] = dict.fromkeys(instance_ids, reference.configuration)
        limit_seconds = scenario.setup.time_limit_seconds
        setups.append(dataclasses.replace(reference.setup, time_limit_seconds=limit_seconds))
    return dataclasses.replace(comparison, policies=policies, other_setups=setups)


def load_references(store: Store, scenario: Scenario, version: int | None) -> dict[str, Reference]:
    """Return the references of the version's latest evaluations, for new runs in `scenario`.

    A solver that is no longer installed is omitted.
    """
    references = {}
    with store.read() as session:
        keys = {"family": scenario.family, "version": version}
        for row in session.fetch_rows("select_version_references", **keys):
            policy, setup = row.pop("policy"), load_setup(session, row.pop("setup_id"))
            try:
                setup = localize_setup(setup, scenario.setup.machine)
            except MiptrackError:
                continue
            references[policy] = Reference(setup, Configuration(**row))
    return references
