-- name: select_best_objectives
-- One row per instance: its best checked objective value, and whether a run reported it unbounded.
-- The macro reads these observations in place of the table.
WITH observations AS NOT MATERIALIZED (
    FROM main.observations
    WHERE instance_id IN (SELECT instance_id FROM instances WHERE family = $family)
)
SELECT instance_id, best_trusted_bound AS best_bound, is_called_unbounded
FROM best_bounds_until(9223372036854775807);

-- name: has_trusted_solution
-- Whether a stored run has a checked solution with the objective value $value.
SELECT count(*) > 0
FROM observations
WHERE instance_id = $instance_id AND primal_bound = $value AND is_solution_trusted AND violation IS NULL;

-- name: select_exclusions
-- The configurations that the runs up to $last_run_id exclude from recommendation.
-- The macro reads these observations in place of the table.
WITH observations AS NOT MATERIALIZED (
    FROM main.observations
    WHERE instance_id IN (SELECT instance_id FROM instances WHERE family = $family)
)
SELECT configuration_id FROM exclusions_until($last_run_id) WHERE family = $family;

-- name: delete_withdrawals
DELETE FROM withdrawals WHERE family = $family;

-- name: select_excluded_points
-- The parameter choices of the excluded configurations.
SELECT choices
FROM withdrawals
JOIN points USING (configuration_id)
JOIN configurations USING (configuration_id)
WHERE family = $family AND space_id = $space_id AND solver = $solver;

-- name: select_uncapped_runs
-- The runs that `collect` need not repeat: all except capped ones.
SELECT DISTINCT instance_id, configuration_id, seed
FROM observations
WHERE setup_id = $setup_id AND reported_status <> 'capped'
    AND instance_id IN (SELECT instance_id FROM instances WHERE family = $family);

-- name: select_baseline_timeout_share
-- The share of the baseline's uncapped runs that reached the time limit; 0 if it has none.
SELECT coalesce(avg((reported_status = 'time_limit')::INTEGER), 0) AS share
FROM observations
WHERE setup_id = $setup_id AND configuration_id = $baseline_id AND reported_status <> 'capped'
    AND instance_id IN (SELECT instance_id FROM instances WHERE family = $family);

-- name: select_search_runs
-- One row per stored run on $instance_ids, with its loss, in the order of recording.
SELECT
    checked_runs.configuration_id, checked_runs.instance_id, checked_runs.seed, cap_seconds, checked_runs.status, seconds,
    sense, primal_bound, dual_bound, gap, loss,
    -- The search reads only the latest component profiles of a configuration.
    if(row_number() OVER (PARTITION BY checked_runs.configuration_id ORDER BY run_id DESC) <= 6, profile, NULL)
        AS profile
FROM runs_until(9223372036854775807) AS checked_runs
LEFT JOIN (SELECT run_id, loss FROM run_costs WHERE objective = $objective AND setup_id = $setup_id)
    USING (run_id)
WHERE setup_id = $setup_id AND instance_id IN (SELECT unnest($instance_ids::BIGINT[]))
ORDER BY run_id;

-- name: select_final_incumbents
-- The final incumbent of each earlier search with $solver, latest first and at most 3 per family,
-- with a sample of that family's training instances.
WITH final_incumbents AS (
    SELECT campaign_id, arg_max(configuration_id, elapsed_seconds) AS configuration_id
    FROM incumbents
    GROUP BY campaign_id
),
samples AS (
    SELECT family, min(instance_id, 10) AS instance_ids
    FROM instances
    JOIN splits USING (instance_id)
    WHERE side = 'train'
    GROUP BY family
)
SELECT choices, instance_ids
FROM final_incumbents
JOIN campaigns USING (campaign_id)
JOIN setups USING (setup_id)
JOIN points USING (space_id, configuration_id)
JOIN samples USING (family)
WHERE solver = $solver
QUALIFY row_number() OVER (PARTITION BY family ORDER BY started_at DESC, campaign_id) <= 3
ORDER BY started_at DESC
LIMIT 200;

-- name: assign_splits
-- Assigns each unassigned instance to train, validation or test. A unit is a group, or an instance
-- without one. A unit with an assigned member takes that member's side. The other units are sorted
-- by cluster and then by a seeded hash, and systematic sampling from that order fills validation
-- and test up to a fifth of the units each.
INSERT INTO splits
WITH members AS (
    SELECT
        instance_id, side, labels.cluster,
        coalesce('group ' || group_name, instance_id::TEXT) AS unit
    FROM (SELECT unnest($instance_ids::BIGINT[]) AS instance_id, unnest($clusters::INTEGER[]) AS cluster)
        AS labels
    JOIN instances USING (instance_id)
    LEFT JOIN splits USING (instance_id)
    WHERE family = $family
),
units AS (
    SELECT unit, min(side) AS side, min(cluster) AS cluster FROM members GROUP BY unit
),
shortfall AS (
    SELECT
        count(*) FILTER (side IS NULL) AS unassigned_count,
        if(count(*) >= $least_units, round(count(*) / 5)::BIGINT, 0) AS target_count,
        greatest(0, target_count - count(*) FILTER (side = 'validation')) AS validation,
        validation + greatest(0, target_count - count(*) FILTER (side = 'test')) AS held_out_shortfall
    FROM units
),
ranked_units AS (
    SELECT
        unit, unassigned_count, validation, held_out_shortfall, least(unassigned_count, held_out_shortfall) AS held_out_count,
        row_number() OVER (ORDER BY cluster, md5($seed || ' ' || unit), unit) AS unit_rank,
        unit_rank * held_out_count // unassigned_count AS cumulative_held_out
    FROM units, shortfall
    WHERE side IS NULL
),
drawn AS (
    SELECT
        unit,
        CASE
            WHEN cumulative_held_out = (unit_rank - 1) * held_out_count // unassigned_count THEN 'train'
            WHEN cumulative_held_out * validation // held_out_shortfall > (cumulative_held_out - 1) * validation // held_out_shortfall
                THEN 'validation'
            ELSE 'test'
        END AS side
    FROM ranked_units
)
SELECT instance_id, coalesce(units.side, drawn.side), members.cluster
FROM members
JOIN units USING (unit)
LEFT JOIN drawn USING (unit)
WHERE members.side IS NULL;

-- name: assign_folds
-- Assigns each unassigned instance its group's fold, or else one by round robin in seeded order.
INSERT OR IGNORE INTO folds
SELECT
    family, instance_id,
    coalesce(
        min(fold) OVER (PARTITION BY coalesce(group_name, instance_id::TEXT)),
        1 + dense_rank() OVER (ORDER BY md5($seed || ' ' || coalesce(group_name, instance_id::TEXT))) % $folds
    )
FROM instances
LEFT JOIN folds USING (family, instance_id)
WHERE family = $family AND instance_id IN (SELECT unnest($instance_ids::BIGINT[]));

-- name: select_folds
SELECT instance_id, fold FROM folds WHERE family = $family ORDER BY instance_id;

-- name: select_measured_instances
-- The added or imported instances that have a run under $setup_id.
SELECT DISTINCT instance_id
FROM observations
JOIN instances USING (instance_id)
WHERE setup_id = $setup_id AND family = $family AND origin <> 'seen'
ORDER BY instance_id;

-- name: select_instances_where
-- {condition} is the user's own SQL, run on a read-only connection.
SELECT instance_id FROM instances WHERE family = ? AND (
{condition}
);

-- name: count_campaign_failures
-- One row per failure status: its number of runs, and how many of them are of a baseline.
SELECT
    status, count(*) AS runs,
    count(*) FILTER (list_contains($baseline_ids::BIGINT[], configuration_id)) AS of_baseline
FROM runs
WHERE campaign_id IN (SELECT unnest($campaign_ids::BIGINT[])) AND is_failure(status)
GROUP BY status
ORDER BY status;
