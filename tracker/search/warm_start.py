"""Configurations from earlier campaigns that a new search starts from."""

from collections.abc import Sequence

from tracker.registry.versions import load_version
from tracker.selection.clustering import NoveltyDetector
from tracker.selection.scaling import Features
from tracker.spaces.space import Point
from tracker.store.records import Scenario, load_features
from tracker.store.session import Row, Session

_MAX_PORTFOLIO_MEMBERS = 8
_MAX_EARLIER_INCUMBENTS = 5
_MAX_NOVELTY = 2.0
"""A family is similar if the mean novelty of its instances is below this."""


def load_warm_starts(
    session: Session, scenario: Scenario, feature_vectors: Sequence[Features]
) -> list[Row]:
    """Return parameter choices to start from, the most promising first.

    `feature_vectors` are those of the training instances.
    """
    incumbents = _load_similar_incumbents(session, scenario.setup.solver, feature_vectors)
    return [*_load_champion_portfolio(session, scenario), *incumbents]


def find_points_from_other_spaces(session: Session, scenario: Scenario) -> set[Point]:
    """Return the scenario's points for the configurations that have run in another of its spaces.

    Recording them keeps the family's runs in use when a space gains a parameter.
    """
    rows = session.fetch_rows(
        "select_points_from_other_spaces",
        family=scenario.family,
        setup_id=scenario.setup.setup_id,
        space_id=scenario.space.space_id,
    )
    points = {scenario.space.find_nearest_point(row["choices"]) for row in rows}
    known_ids = {row["configuration_id"] for row in rows}
    return {point for point in points if scenario.get_configuration_id(point) in known_ids}


def _load_champion_portfolio(session: Session, scenario: Scenario) -> list[Row]:
    """Return the non-default values of the tuned members of the champion's portfolio.

    The portfolio carries over a solver upgrade, after which the old runs are not used.
    """
    champion = load_version(session, scenario.family)
    if not champion or champion.scenario.setup.solver != scenario.setup.solver:
        return []
    space = champion.recommender.space
    tuned_members = champion.recommender.portfolio[1:]  # the first is the baseline
    return [space.get_non_default_values(point) for point in tuned_members[:_MAX_PORTFOLIO_MEMBERS]]


def _load_similar_incumbents(
    session: Session, solver: str, feature_vectors: Sequence[Features]
) -> list[Row]:
    """Return the final incumbents of earlier searches on similar families, the nearest first."""
    incumbents = session.fetch_rows("select_final_incumbents", solver=solver)
    if not incumbents:
        return []
    detector = NoveltyDetector.fit(feature_vectors)
    novelties = [
        float(detector.compute_novelty(load_features(session, incumbent["instance_ids"])).mean())
        for incumbent in incumbents
    ]
    nearest = sorted(range(len(incumbents)), key=novelties.__getitem__)[:_MAX_EARLIER_INCUMBENTS]
    return [incumbents[index]["choices"] for index in nearest if novelties[index] < _MAX_NOVELTY]
