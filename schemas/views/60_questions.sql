-- Views for common analyses. Those with an `objective` column have rows for each objective, so
-- filter on it.

-- The speed-up, from two logarithms of shifted costs or two means of them. The null test is needed
-- because `greatest`, in `unshifted`, ignores a null.
CREATE OR REPLACE MACRO compute_speedup(reference_log_cost, log_cost, shift) AS CASE
    WHEN reference_log_cost IS NOT NULL AND log_cost IS NOT NULL
        THEN unshifted(reference_log_cost, shift) / unshifted(log_cost, shift)
END;

-- A setup that no campaign used, such as that of a `solve` with another time limit, takes the
-- family's latest space for the same solver.
CREATE OR REPLACE VIEW baselines AS
WITH used_spaces AS (
    SELECT family, setup_id AS used_setup_id, space_id, 'infinity'::TIMESTAMP AS used_at FROM families
    UNION ALL
    SELECT family, setup_id, space_id, started_at
    FROM campaigns
    WHERE kind IN ('tune', 'collect', 'import')
)
SELECT family, setup_id, space_id, configuration_id AS baseline_id
FROM used_spaces
JOIN points USING (space_id)
JOIN configurations USING (configuration_id)
JOIN setups USING (solver)
WHERE choices = '{}'
QUALIFY row_number() OVER (
    PARTITION BY family, setup_id
    ORDER BY setup_id = used_setup_id DESC, used_at DESC, space_id, configuration_id
) = 1;
COMMENT ON VIEW baselines IS
'One row per family and setup of a solver that it has used, with the latest space and its default configuration, the baseline.';

-- `reference_id` is the configuration to compare with, or null for the baseline of each setup.
CREATE OR REPLACE MACRO paired_costs_against(reference_id) AS TABLE
WITH losses AS (
    SELECT *, ln(least(cost, cost_ceiling(objective, time_limit_seconds)) + shift) AS log_cost
    FROM median_costs_until(9223372036854775807)
    JOIN setups USING (setup_id)
    JOIN objectives USING (objective)
    LEFT JOIN baselines USING (family, setup_id)
)
SELECT
    family, setup_id, objective, instance_id, configuration_id, cost, is_censored, shift, log_cost,
    any_value(log_cost)
        FILTER (configuration_id = coalesce(reference_id, baseline_id) AND NOT is_censored)
        OVER instance AS baseline_log_cost,
    log_cost - avg(log_cost) OVER instance AS excess,
    count(*) OVER instance AS configurations_tried
FROM losses
WINDOW instance AS (PARTITION BY family, setup_id, objective, instance_id);

CREATE OR REPLACE VIEW paired_costs AS FROM paired_costs_against(NULL);
COMMENT ON VIEW paired_costs IS
'One row per row of `performance`, compared with the baseline and the other configurations on that instance.';

CREATE OR REPLACE MACRO leaderboard_against(reference_id) AS TABLE
SELECT
    family, setup_id, objective, name AS configuration,
    count(*) AS instances,
    count(*) FILTER (is_censored) AS capped,
    count(baseline_log_cost) AS paired,
    compute_speedup(
        avg(baseline_log_cost), avg(log_cost) FILTER (baseline_log_cost IS NOT NULL), shift
    ) AS speedup,
    greatest(0, exp(avg(log_cost)) - shift) AS cost,
    configuration_id, parameters
FROM paired_costs_against(reference_id)
JOIN configurations USING (configuration_id)
GROUP BY family, setup_id, objective, configuration_id, name, parameters, shift;

CREATE OR REPLACE VIEW leaderboard AS FROM leaderboard_against(NULL);
COMMENT ON VIEW leaderboard IS
'One row per family, setup, objective and configuration. The speed-up is over the instances that the baseline also ran on, and null if there are none; capped runs make it an upper bound.';

CREATE OR REPLACE VIEW best_per_instance AS
SELECT
    family, setup_id, objective, instances.name AS instance, configurations.name AS configuration,
    cost, compute_speedup(baseline_log_cost, log_cost, shift) AS speedup,
    configurations_tried, instance_id, configuration_id
FROM paired_costs
JOIN instances USING (family, instance_id)
JOIN configurations USING (configuration_id)
WHERE NOT is_censored
QUALIFY row_number() OVER (
    PARTITION BY family, setup_id, objective, instance_id ORDER BY cost, configuration_id
) = 1;
COMMENT ON VIEW best_per_instance IS
'One row per family, setup, objective and instance, with its best measured configuration. Noise makes the speed-up optimistic.';

CREATE OR REPLACE VIEW parameter_effects AS
WITH baseline_space_costs AS (
    SELECT
        family, setup_id, objective, shift, instance_id, space_id, configuration_id, log_cost,
        sum(log_cost) OVER instance AS instance_log_cost, count(*) OVER instance AS instance_pairs
    FROM paired_costs
    JOIN baselines USING (family, setup_id)
    SEMI JOIN points USING (space_id, configuration_id)
    WINDOW instance AS (PARTITION BY family, setup_id, objective, instance_id)
),
parameter_values AS (
    SELECT space_id, configuration_id, choice.key AS parameter, choice.value ->> '$' AS value
    FROM points, json_each(choices) AS choice
),
by_instance AS (
    SELECT
        family, setup_id, objective, shift, parameter, value,
        list(configuration_id) AS configuration_ids, count(*) AS pairs,
        avg(log_cost) AS log_cost_with,
        (any_value(instance_log_cost) - sum(log_cost)) / nullif(instance_pairs - count(*), 0)
            AS log_cost_without
    FROM baseline_space_costs
    JOIN parameter_values USING (space_id, configuration_id)
    WHERE instance_pairs > 1
    GROUP BY family, setup_id, objective, shift, parameter, value, instance_id, instance_pairs
)
SELECT
    family, setup_id, objective, parameter, value,
    list_unique(flatten(list(configuration_ids)))::BIGINT AS configurations,
    sum(pairs)::BIGINT AS pairs,
    compute_speedup(
        avg(log_cost_without), avg(log_cost_with) FILTER (log_cost_without IS NOT NULL), shift
    ) AS speedup
FROM by_instance
GROUP BY family, setup_id, objective, shift, parameter, value;
COMMENT ON VIEW parameter_effects IS
'One row per family, setup, objective and non-default value: runs with it against runs without, on the instances that have both. In a search, values are correlated, so this is an association and not a causal effect.';

CREATE OR REPLACE VIEW failures AS
SELECT
    family, instances.name AS instance, configurations.name AS configuration, status,
    coalesce(fault, solver_status) AS cause, seed, log_tail, run_id, finished_at
FROM runs
JOIN instances USING (instance_id)
JOIN configurations USING (configuration_id)
WHERE is_failure(status);
COMMENT ON VIEW failures IS 'One row per family and run that failed.';

CREATE OR REPLACE VIEW solver_time AS
WITH profiled_runs AS (
    SELECT
        family, setup_id, configuration_id, profile,
        sum(seconds) OVER (PARTITION BY family, setup_id, configuration_id) AS total_seconds
    FROM observations
    JOIN instances USING (instance_id)
    WHERE profile IS NOT NULL
)
SELECT
    family, setup_id, name AS configuration, part.component AS component,
    sum(part.seconds) AS seconds, sum(part.seconds) / any_value(total_seconds) AS share,
    sum(part.successes)::BIGINT AS successes, configuration_id
FROM (SELECT * EXCLUDE (profile), unnest(profile) AS part FROM profiled_runs)
JOIN configurations USING (configuration_id)
GROUP BY family, setup_id, configuration_id, name, part.component;
COMMENT ON VIEW solver_time IS 'One row per family, setup, configuration and solver component.';

CREATE OR REPLACE VIEW version_comparison AS
WITH test_policies AS (
    SELECT
        *,
        any_value(cost) FILTER (policy = 'default') OVER evaluation AS default_cost,
        -- With one solver, both of these are the policy `default`.
        arg_min({'solver': solver, 'cost': cost}, policy)
            FILTER (policy IN ('baseline', 'default')) OVER evaluation AS baseline,
        arg_min({'solver': solver, 'cost': cost}, cost)
            FILTER (policy IN ('baseline', 'default', 'untuned')) OVER evaluation AS untuned
    FROM evaluation_summary
    JOIN setups USING (setup_id)
    WHERE side = 'test'
    WINDOW evaluation AS (PARTITION BY evaluation_id, family)
),
latest_tests AS (
    SELECT
        family, model_version AS version, cases, cost, speedup, speedup_low, speedup_high, wins,
        losses, solved, default_cost, baseline, untuned
    FROM test_policies
    WHERE policy = 'model'
    QUALIFY row_number() OVER (PARTITION BY family, model_version ORDER BY created_at DESC, evaluation_id) = 1
)
SELECT
    family, version, method, is_champion, objective, summary, cases, cost, speedup, speedup_low,
    speedup_high, wins, losses, solved, mlflow_run_id, created_at, solver, default_cost,
    baseline.solver AS baseline_solver, baseline.cost AS baseline_cost,
    compute_speedup(ln(baseline.cost + shift), ln(cost + shift), shift) AS speedup_over_baseline,
    untuned.solver AS untuned_solver, untuned.cost AS untuned_cost,
    compute_speedup(ln(untuned.cost + shift), ln(cost + shift), shift) AS speedup_over_untuned
FROM models
JOIN setups USING (setup_id)
JOIN objectives USING (objective)
LEFT JOIN latest_tests USING (family, version);
COMMENT ON VIEW version_comparison IS
'One row per model version, with its latest result on the test set: against the default of its own solver, the baseline solver and the best untuned solver.';

CREATE OR REPLACE VIEW predicted_vs_realised AS
WITH versions AS (
    SELECT family, version AS model_version, setup_id, objective, configuration_id AS baseline_id
    FROM model_versions
    JOIN points USING (space_id)
    WHERE choices = '{}'
),
-- Every test and every `solve` records its recommendations again.
latest_recommendations AS (
    SELECT family, model_version, instance_id, configuration_id, predicted, recommendation_id, created_at
    FROM recommendations
    WHERE formulation = 'portfolio'
    QUALIFY row_number() OVER (
        PARTITION BY family, model_version, instance_id, configuration_id
        ORDER BY created_at DESC, recommendation_id
    ) = 1
),
costs AS (
    SELECT family, setup_id, objective, instance_id, configuration_id, cost, log_cost, shift
    FROM paired_costs
    WHERE NOT is_censored
),
baseline_costs AS (
    SELECT
        family, setup_id, objective, instance_id, configuration_id AS baseline_id,
        log_cost AS baseline_log_cost
    FROM costs
)
SELECT
    family, model_version, instances.name AS instance, configurations.name AS configuration,
    predicted AS predicted_speedup,
    compute_speedup(baseline_log_cost, log_cost, shift) AS realised_speedup, cost,
    recommendation_id, created_at
FROM latest_recommendations
JOIN versions USING (family, model_version)
JOIN instances USING (family, instance_id)
JOIN configurations USING (configuration_id)
LEFT JOIN costs USING (family, setup_id, objective, instance_id, configuration_id)
LEFT JOIN baseline_costs USING (family, setup_id, objective, instance_id, baseline_id);
COMMENT ON VIEW predicted_vs_realised IS
'One row per version of the default method, instance and recommended configuration. The realised speed-up needs runs of both it and the version''s baseline under the version''s setup.';
