-- name: select_case_runs
-- One row per instance, seed and configuration: its latest uncapped run, or else its longest capped
-- one. `is_picked` marks the runs that an earlier evaluation of $version on $side used. On a
-- training instance no other run is returned, except in cross-validation: a search may have used it.
-- The macros read the first CTE in place of the table.
WITH observations AS NOT MATERIALIZED (
    FROM main.observations WHERE instance_id IN (SELECT unnest($instance_ids::BIGINT[]))
),
picked AS (
    SELECT DISTINCT setup_id, instance_id, configuration_id, seed, true AS is_picked
    FROM picks
    WHERE family = $family AND model_version = $version AND side = $side AND holds_out = $holds_out
        AND objective = $objective
)
SELECT
    instance_id, seed, configuration_id, status, seconds, coalesce(cpu_seconds, 0) AS cpu_seconds,
    coalesce(is_picked, false) AS is_picked,
    coalesce(epoch(coalesce(started_at, finished_at)), 0) AS command_time
FROM run_costs_until(9223372036854775807) AS costs
JOIN (SELECT run_id, seconds, cpu_seconds, finished_at FROM observations) USING (run_id)
LEFT JOIN (SELECT campaign_id, started_at FROM campaigns) USING (campaign_id)
LEFT JOIN picked USING (setup_id, instance_id, configuration_id, seed)
WHERE objective = $objective AND setup_id IN (SELECT unnest($setup_ids::BIGINT[]))
    AND configuration_id IN (SELECT unnest($configuration_ids::BIGINT[]))
    AND (
        $holds_out = 'instances' OR picked.is_picked
        OR instance_id IN (SELECT instance_id FROM splits WHERE side = $side)
    )
QUALIFY row_number() OVER (
    PARTITION BY instance_id, seed, configuration_id
    ORDER BY CASE WHEN status = 'capped' THEN seconds END DESC NULLS FIRST, run_id DESC
) = 1
ORDER BY instance_id, seed, configuration_id;

-- name: select_version_references
-- The baselines of other solvers that a version was last compared with.
SELECT policy, setup_id, configuration_id, solver, name, parameters, is_default
FROM picks
JOIN configurations USING (configuration_id)
WHERE family = $family AND model_version = $version AND policy IN ('baseline', 'untuned')
QUALIFY row_number() OVER (PARTITION BY policy ORDER BY created_at DESC, instance_id, seed) = 1;

-- name: select_unused_seed
-- An unused seed. Searches and designs count up from 0, so evaluations start at 1,000,000.
SELECT greatest(1000000, max(seed) + 1) AS seed
FROM observations
WHERE setup_id IN (SELECT unnest($setup_ids::BIGINT[]));

-- name: insert_oracle_picks
-- For each seed, the configuration that was best on the instance's other seeds. Leaving the seed
-- out avoids selection bias. An instance with one seed has no oracle.
INSERT INTO picks BY NAME
WITH cases AS (
    SELECT * EXCLUDE (policy, configuration_id)
    FROM picks
    WHERE evaluation_id = $evaluation_id AND policy = 'default'
),
losses AS (
    SELECT instance_id, configuration_id, seed, avg(loss) AS loss
    FROM run_costs
    SEMI JOIN cases USING (instance_id, seed)
    WHERE setup_id = $setup_id AND objective = $objective AND status <> 'capped'
    GROUP BY ALL
),
leave_one_out_losses AS (
    SELECT
        instance_id, configuration_id, seed,
        avg(loss) OVER (
            PARTITION BY instance_id, configuration_id
            ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING EXCLUDE CURRENT ROW
        ) AS loss
    FROM losses
)
SELECT cases.*, 'oracle' AS policy, configuration_id
FROM cases
JOIN leave_one_out_losses USING (instance_id, seed)
WHERE loss IS NOT NULL
QUALIFY row_number() OVER (PARTITION BY instance_id, seed ORDER BY loss, configuration_id) = 1;

-- name: delete_partial_oracle
-- An oracle for only some of the instances could not be compared with the other policies.
DELETE FROM picks
WHERE evaluation_id = $evaluation_id AND policy = 'oracle' AND (
    SELECT count(DISTINCT instance_id) FILTER (policy = 'oracle') < 0.95 * count(DISTINCT instance_id)
    FROM picks
    WHERE evaluation_id = $evaluation_id
);

-- name: select_evaluation_pairs
-- A capped reference might have finished, so it counts as solved.
SELECT policy, log_gain, solved + capped AS solved, capped
FROM evaluation_pairs
WHERE evaluation_id = $evaluation_id
ORDER BY policy, instance_id, seed;

-- name: select_evaluation_summary
SELECT
    policy, cases, unmeasured, cost, speedup, speedup_low, speedup_high, total, mean_penalised,
    solved, wins, losses, worst_slowdown, failed, capped, solver
FROM evaluation_summary
JOIN setups USING (setup_id)
WHERE evaluation_id = $evaluation_id;

-- name: select_speedup_over
-- The speed-up of $policy over the policy $reference.
WITH summary AS MATERIALIZED (
    FROM evaluation_summary_against($reference) WHERE evaluation_id = $evaluation_id
)
SELECT
    solver, reference.cost, model.cases, model.speedup, model.speedup_low, model.speedup_high,
    model.wins, model.losses, model.worst_slowdown, reference.capped > 0 AS is_lower_bound
FROM summary AS model, summary AS reference
JOIN setups ON setups.setup_id = reference.setup_id
WHERE model.policy = $policy AND reference.policy = $reference;

-- name: update_pick_version
-- A candidate is validated before it has a version number.
UPDATE picks SET model_version = $version WHERE evaluation_id = $evaluation_id;

-- name: select_excluded_configurations
SELECT configuration_id FROM withdrawals WHERE family = $family;

-- name: select_validation_state
-- A version that was never champion can still be confirmed if it has no complete validation of at
-- least two cases, or if `tune` made it, whose budget may have been too small.
WITH validations AS (
    SELECT evaluation_id
    FROM evaluation_summary
    WHERE family = $family AND model_version = $version AND side = 'validation'
    GROUP BY evaluation_id
    HAVING sum(unmeasured) = 0 AND min(cases) > 1
)
SELECT
    EXISTS (FROM validations) AS is_validated,
    NOT EXISTS (FROM promotions WHERE family = $family AND version = $version)
        AND (NOT EXISTS (FROM validations) OR campaign_id IS NOT NULL) AS is_pending,
    metrics['noise_std'] AS noise_std
FROM model_versions
WHERE family = $family AND version = $version;

-- name: select_latest_noise_std
-- The noise that the latest `tune` under this setup measured; null if there was none.
SELECT arg_max(metrics['noise_std'], version) AS noise_std
FROM model_versions
WHERE family = $family AND setup_id = $setup_id AND objective = $objective;
