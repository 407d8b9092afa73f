"""The numeric parameters of the search algorithms."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class SearchOptions:
    """Parameters of the searches, grouped by the module that reads them.

    A loss is the logarithm of a shifted cost, so a difference of 0.1 is about 10%. A bonus is a
    loss that is subtracted from the predicted loss of a configuration that has not run yet. A pair
    named `*_schedule` gives a value at the start of the search and its change until the end.
    The surrogate's hyperparameters are constants in `tracker.surrogate`.
    """

    # Initial design
    initial_design_bonus: float = 0.4
    """Bonus of the first configuration of the initial design."""
    bonus_rank_decay: float = 0.9
    """Factor by which the bonus decreases from one rank to the next."""
    bonus_halving_point_count: int = 4
    """Number of evaluated configurations at which every bonus is halved."""
    shared_incumbent_bonus: float = 0.2
    """Bonus of the incumbent of another instance cluster."""
    initial_instance_count: int = 2
    """Number of instances on which the default runs before any challenger."""
    min_runs_per_cluster: int = 40
    """A cluster's budget divided by this is the initial cap, that of an instance's first run."""
    min_initial_cap_seconds: float = 1.0
    initial_cap_log_growth: float = 0.4
    """Increase of the logarithm of the initial cap with each instance that has been tried."""

    # Batches. Typical durations replace clock readings, so that equal runs give equal requests.
    refit_seconds: float = 0.04
    """Typical time to refit the surrogate and select a batch."""
    max_refit_share: float = 0.03
    """Batches are made large enough to keep `refit_seconds` below this share of their time."""
    run_overhead_seconds: float = 0.015
    """Typical time to start and record a run."""
    max_batch_size: int = 12
    runs_per_batch_increment: int = 12
    """The batch size is at most 1, plus 1 for every so many finished runs."""
    run_time_window: int = 10
    """Number of the incumbent's latest runs that estimate the time of the next run."""
    exploration_share_schedule: tuple[float, float] = (0.9, -0.25)
    """Target share of the solver time for first runs of new configurations."""
    max_exploration_progress: float = 0.88
    """Share of the budget after which no new configuration is run."""

    # Scheduling among instance clusters
    refits_per_run: float = 0.25
    """Typical number of refits, each of `refit_seconds`, that a run is charged with."""
    min_improvement_potential: float = 0.01
    """Lower bound on a cluster's improvement potential, by which its time is divided."""

    # Scheduling among solvers
    min_improvement_share: float = 0.1
    """A solver gets no runs while its expected improvement is a smaller share of the largest."""
    min_best_solver_weight: float = 0.7
    """The best solver's target time, at least, relative to that of the solver with the most."""
    other_solver_cap_factor: float = 4
    """Another solver's challengers are capped at this multiple of the best solver's incumbent."""
    final_comparison_progress: float = 0.85
    """Share of the budget after which the finalists' incumbents run on the same instances."""
    min_finalist_probability: float = 0.1
    """A finalist's incumbent has at least this probability of being the fastest."""

    # Candidates
    single_move_count: int = 30
    """Number of one-parameter changes, those with the best lower confidence bound."""
    thompson_sample_count: int = 80
    """Number of candidates that combine the best moves of one posterior sample."""
    random_jump_count: int = 30
    """Number of candidates that combine random moves."""
    move_counts: tuple[int, ...] = (1, 2, 2, 3, 3, 4, 6, 9)
    """The number of moves in a combination is drawn from these; a jump makes one more."""
    min_jump_weight: float = 2
    """Parameters with at least this weight are preferred in random jumps."""
    low_weight_jump_odds: float = 1e-3
    """Approximate odds that a jump draws a given move of another parameter instead."""
    min_safe_gain: float = 0.004
    max_safe_std: float = 0.08
    """A move is safe if its predicted gain and standard deviation are within these two bounds."""
    safe_move_period: int = 4
    """One in every so many Thompson samples omits the safe moves."""
    likely_gain_std_factor: float = 0.25
    """One candidate makes all moves whose predicted gain exceeds so many standard deviations."""
    crossover_elite_count: int = 8
    """Number of elites, the incumbent included, that take part in crossovers."""
    crossover_design_count: int = 20
    """Number of configurations with a bonus, the last ones added, that take part in crossovers."""
    max_capped_runs: int = 3
    """In an exhausted space, a configuration with only capped runs is retried up to this count."""

    # Incumbent selection
    max_elite_count: int = 30
    max_ranked_point_count: int = 120
    """Number of evaluated configurations among which the elites are selected."""
    incumbent_std_factor_schedule: tuple[float, float] = (0.3, 0.7)
    """Standard deviations by which a challenger must be predicted to beat the incumbent."""
    profiled_run_count: int = 6
    """Number of the incumbent's latest runs whose solver statistics set the prior."""

    # Intensification
    instance_growth_factor: float = 1.4
    """The number of instances in use is this times the square root of the number of runs."""
    trivial_shift_factor: float = 1.5
    """An instance is trivial if its shifted time is less than this times the shift."""
    max_baseline_share: float = 0.15
    """Largest share of the solver time for runs of the default."""
    significant_speedup_std_factor: float = 3.0
    """The default is rerun while the log speed-up is less than so many standard deviations."""
    cost_weight_schedule: tuple[float, float] = (1.5, -0.7)
    """Weight of an instance's log cost against its usage penalty."""
    max_log_cost_advantage: float = 0.3
    """An instance counts as at most this much cheaper than the median instance."""
    min_run_shift_factor: float = 0.1
    """A run is predicted to take at least this times the shift of the time objective."""
    repeat_penalty: int = 3
    """Weight in the usage penalty of each run of the same configuration on the instance."""

    # Adaptive capping, as factors on the predicted shifted time
    reference_cap_factor: float = 4
    """For the default, and for the incumbent on a new instance."""
    min_cap_factor: float = 1.25
    max_cap_factor: float = 1.6
    cap_noise_factor: float = 0.6
    """The logarithm of a challenger's factor is this times the noise, within the two bounds."""
    rerun_cap_factor: float = 1.5
    """Additional factor for a configuration that has run before."""
    no_solution_factor: float = 2
    """A run that is capped without a solution is taken to need this multiple of its cap."""

    # Screening
    screening_share: float = 0.4
    """Share of the budget for screening runs."""
    finalist_count: int = 5
    """Number of screened configurations that join the initial design of the full runs."""
    finalist_bonus: float = 1.0
    """Bonus of the best finalist."""
    screening_time_shift: float = 0.01
    """Shift of a screening run's time, as a share of the screening time limit."""
    screening_gap_weight: float = 0.5
    """Weight of the logarithm of the remaining gap in the screening loss."""
    screening_gap_shift: float = 0.001
    max_screening_gap: float = 2.0
    """Larger gaps are clipped to this, which is also the gap of a failed run."""

    # Racing, for random search and ParamILS
    racing_cap_slack: float = 0.1
    """Loss by which a challenger may exceed its bound before its run is capped."""
    races_per_intensification: int = 4
    """The defender gets one more instance-seed pair in one of every so many races."""
    paramils_initial_sample_count: int = 10
    """`r` of ParamILS. This and the next two are the defaults of Hutter et al. (2009)."""
    paramils_perturbation_steps: int = 3
    """`s` of ParamILS."""
    paramils_restart_probability: float = 0.01
    """`p_restart` of ParamILS."""


DEFAULT_OPTIONS = SearchOptions()


def evaluate_schedule(schedule: tuple[float, float], progress: float) -> float:
    """Return the value of a linear `schedule` once the share `progress` of the budget is used."""
    initial_value, total_change = schedule
    return initial_value + total_change * progress
