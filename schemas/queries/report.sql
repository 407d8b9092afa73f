-- name: select_report_evaluations
-- One row per evaluation and policy, newest first. `is_own` marks the evaluated policy, as opposed
-- to its references. In a validation, this is the policy level (stored as `rung`) that the version
-- was saved with, which may be lower than the level that it was trained for.
SELECT
    evaluation_id, summary.campaign_id, summary.setup_id, summary.objective, model_version, side,
    holds_out, policy, solver,
    coalesce(model_versions.space_id, campaigns.space_id, families.space_id) AS space_id,
    CASE side
        WHEN 'folds' THEN policy NOT IN ('default', 'best_fixed', 'oracle')
        WHEN 'test' THEN policy = 'model'
        ELSE policy = CASE body ->> '$.model.rung'
            WHEN '0' THEN 'default' WHEN '1' THEN 'best_fixed' ELSE 'model'
        END
    END AS is_own,
    cases, unmeasured, cost, speedup, speedup_low, speedup_high, solved, wins, losses, worst_slowdown,
    capped
FROM evaluation_summary AS summary
JOIN setups USING (setup_id)
LEFT JOIN model_versions ON model_versions.family = summary.family AND version = model_version
LEFT JOIN campaigns ON campaigns.campaign_id = summary.campaign_id
JOIN families ON families.family = summary.family
WHERE summary.family = $family
ORDER BY summary.created_at DESC, evaluation_id, policy <> 'default', policy;

-- name: select_report_incumbents
SELECT elapsed_seconds, estimated_speedup
FROM incumbents
WHERE campaign_id = $campaign_id
ORDER BY elapsed_seconds;

-- name: select_report_pairs
-- Shifted geometric means over seeds, as in `evaluation_summary`. Both costs are positive.
SELECT
    unshifted(log_cost + log_gain, shift) AS default_cost, unshifted(log_cost, shift) AS tuned_cost
FROM evaluation_pairs
WHERE evaluation_id = $evaluation_id AND policy = $policy AND log_gain IS NOT NULL
ORDER BY instance_id, seed;

-- name: select_report_stored_pairs
-- Medians over seeds, as in `leaderboard`, for one configuration.
SELECT unshifted(baseline_log_cost, shift) AS default_cost, unshifted(log_cost, shift) AS tuned_cost
FROM paired_costs_against($default_id)
WHERE family = $family AND setup_id = $setup_id AND objective = $objective
    AND configuration_id = $configuration_id AND baseline_log_cost IS NOT NULL AND NOT is_censored
ORDER BY instance_id;

-- name: select_report_choices
-- The configurations that a policy chose, the most frequent first.
SELECT
    configuration_id, name, count(DISTINCT instance_id) AS instances,
    count(withdrawals.configuration_id) > 0 AS is_excluded
FROM picks
JOIN configurations USING (configuration_id)
LEFT JOIN withdrawals USING (family, configuration_id)
WHERE evaluation_id = $evaluation_id AND policy = $policy
GROUP BY configuration_id, name
ORDER BY instances DESC, name;

-- name: select_report_gains
-- Each configuration against the default on the instances that both ran. `speedup` and `paired` are
-- those of `leaderboard`. The regression reads `gain`, the logarithm of a speed-up without failed
-- runs, whose penalty would dominate the mean. A capped run counts as its cap, so if more than a
-- fifth of the runs are capped, `gain` is treated as an upper bound (`is_censored`).
WITH family_runs AS (
    SELECT instance_id, configuration_id, status, loss
    FROM run_costs
    SEMI JOIN (FROM instances WHERE family = $family) USING (instance_id)
    WHERE setup_id = $setup_id AND objective = $objective
),
losses AS (
    SELECT
        instance_id, configuration_id, avg(loss) AS loss, count(*) AS runs,
        count(*) FILTER (status = 'capped') AS capped
    FROM family_runs
    WHERE NOT (configuration_id = $default_id AND status = 'capped') AND NOT is_failure(status)
    GROUP BY instance_id, configuration_id
),
gains AS (
    SELECT
        losses.configuration_id, count(*) AS instances, sum(losses.runs) AS runs,
        sum(losses.capped) AS capped,
        ln(compute_speedup(avg(defaults.loss), avg(losses.loss), shift)) AS gain,
        -- The delta method converts the variance from shifted to unshifted costs.
        var_samp(defaults.loss - losses.loss)
            * (1 + shift / unshifted(greatest(avg(defaults.loss), avg(losses.loss)), shift)) ** 2
            AS variance
    FROM losses
    JOIN losses AS defaults USING (instance_id)
    JOIN objectives ON objective = $objective
    WHERE defaults.configuration_id = $default_id
    GROUP BY losses.configuration_id, shift
),
speedups AS (
    SELECT configuration_id, speedup, paired
    FROM leaderboard_against($default_id)
    WHERE family = $family AND setup_id = $setup_id AND objective = $objective
)
SELECT
    configuration_id, name, choices, speedup, paired, instances, runs, gain, variance,
    5 * capped > runs AS is_censored,
    configuration_id IN (
        SELECT configuration_id FROM family_runs WHERE is_failure(status)
        UNION SELECT configuration_id FROM withdrawals WHERE family = $family
    ) AS has_failed
FROM gains
JOIN speedups USING (configuration_id)
JOIN configurations USING (configuration_id)
JOIN points USING (configuration_id)
WHERE space_id = $space_id
ORDER BY speedup DESC, name;

-- name: select_report_curves
-- The bounds over time on the three instances with the longest default runs. The other policy's
-- results do not affect the selection.
WITH curves AS (
    SELECT instance_id, seed, policy, configuration_id, seconds, curve
    FROM picks
    JOIN observations USING (setup_id, instance_id, configuration_id, seed)
    WHERE evaluation_id = $evaluation_id AND policy IN ('default', $policy) AND len(curve) > 0
        AND reported_status <> 'capped'
    QUALIFY row_number() OVER (PARTITION BY instance_id, seed, policy ORDER BY run_id DESC) = 1
)
SELECT
    name, defaults.curve AS default_curve, defaults.seconds AS default_seconds,
    tuned.curve AS tuned_curve, tuned.seconds AS tuned_seconds
FROM curves AS defaults
JOIN curves AS tuned USING (instance_id, seed)
JOIN instances USING (instance_id)
WHERE family = $family AND defaults.policy = 'default' AND tuned.policy = $policy
QUALIFY row_number() OVER (PARTITION BY instance_id ORDER BY seed) = 1
ORDER BY defaults.seconds DESC, instance_id
LIMIT 3;

-- name: select_report_searches
-- The search that made the champion, and then the others under the report's setup, newest first.
SELECT campaign_id
FROM campaigns
SEMI JOIN incumbents USING (campaign_id)
LEFT JOIN (SELECT campaign_id, is_champion FROM models WHERE is_champion) USING (campaign_id)
WHERE family = $family AND (is_champion OR (setup_id = $setup_id AND objective = $objective))
ORDER BY is_champion NULLS LAST, started_at DESC;

-- name: select_report_versions
SELECT
    version, method, is_champion, summary, solver, setup_id, space_id, objective, cases, speedup,
    speedup_low, speedup_high, created_at, default_cost, cost
FROM version_comparison
JOIN (SELECT family, version, setup_id, space_id FROM model_versions) USING (family, version)
WHERE family = $family
ORDER BY version;

-- name: select_report_search_seconds
SELECT coalesce(epoch(finished_at - started_at), budget_seconds) AS seconds
FROM campaigns
WHERE campaign_id = $campaign_id;

-- name: select_report_statuses
SELECT status, count(*) AS runs, sum(seconds) AS seconds
FROM runs
SEMI JOIN (FROM instances WHERE family = $family) USING (instance_id)
GROUP BY status
ORDER BY runs DESC, status;

-- name: select_report_failures
SELECT
    configurations.name AS configuration, status, count(*) AS runs,
    arg_min(instances.name, run_id) AS instance,
    arg_min(coalesce(fault, solver_status), run_id) AS cause
FROM runs
JOIN instances USING (instance_id)
JOIN configurations USING (configuration_id)
WHERE family = $family AND is_failure(status)
GROUP BY configuration_id, configurations.name, status
ORDER BY status = 'wrong' DESC, runs DESC, configuration
LIMIT 20;
