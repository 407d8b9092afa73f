-- name: select_next_version
SELECT coalesce(max(version), 0) + 1 AS version FROM model_versions WHERE family = $family;

-- name: select_version
-- The champion, if $version is null.
SELECT version, setup_id, space_id, objective, body
FROM model_versions
WHERE family = $family AND version = coalesce(
    $version, (SELECT arg_max(version, promotion_id) FROM promotions WHERE family = $family)
);

-- name: select_versions
FROM version_comparison WHERE family = $family ORDER BY version;

-- name: select_family_status
-- One row per family.
WITH instance_counts AS (
    SELECT
        family,
        count(*) FILTER (origin <> 'seen') AS instances,
        count(*) FILTER (origin <> 'seen' AND side = 'train') AS train,
        count(*) FILTER (origin <> 'seen' AND side = 'validation') AS validation,
        count(*) FILTER (origin <> 'seen' AND side = 'test') AS test,
        count(*) FILTER (origin = 'seen') AS seen
    FROM instances
    LEFT JOIN splits USING (instance_id)
    GROUP BY family
),
run_totals AS (
    SELECT
        family, count(*) AS runs, count(DISTINCT configuration_id) AS configurations,
        sum(seconds) AS solver_seconds, histogram(status) AS statuses
    FROM runs
    JOIN instances USING (instance_id)
    GROUP BY family
),
champions AS (
    SELECT family, version AS champion, summary, setup_id AS champion_setup_id FROM models WHERE is_champion
),
-- Of the champion's 20 most recent instances, those outside its training distribution.
drift_counts AS (
    SELECT family, count(*) AS recent, count(*) FILTER (novelty > 1) AS drifted
    FROM (
        SELECT family, arg_max(novelty, created_at) AS novelty
        FROM recommendations
        JOIN champions USING (family)
        WHERE campaign_id IS NULL AND model_version = champion
        GROUP BY family, instance_id
        QUALIFY row_number() OVER (PARTITION BY family ORDER BY max(created_at) DESC, instance_id) <= 20
    )
    GROUP BY family
),
exclusions AS (
    SELECT family, list(name ORDER BY name) AS excluded
    FROM withdrawals
    JOIN configurations USING (configuration_id)
    GROUP BY family
),
latest_campaigns AS (
    SELECT family, kind AS last_campaign, started_at, finished_at
    FROM campaigns
    QUALIFY row_number() OVER (PARTITION BY family ORDER BY started_at DESC, campaign_id) = 1
)
SELECT
    family, instances, train, validation, test, seen, coalesce(runs, 0) AS runs,
    coalesce(configurations, 0) AS configurations, coalesce(solver_seconds, 0) AS solver_seconds,
    statuses, solver, solver_version, setups.time_limit_seconds, stopping_gap, threads, fixed,
    champion, summary, coalesce(recent, 0) AS recent, coalesce(drifted, 0) AS drifted,
    coalesce(drifted >= greatest(3, recent / 2), false) AS has_drifted,
    coalesce(excluded, []) AS excluded, last_campaign, started_at, finished_at
FROM families
JOIN instance_counts USING (family)
LEFT JOIN champions USING (family)
LEFT JOIN (SELECT family, arg_max(setup_id, saved_setup_id) AS saved_id FROM saved_setups GROUP BY family)
    USING (family)
-- The setup that `solve` uses.
LEFT JOIN setups ON setups.setup_id = coalesce(champion_setup_id, saved_id, families.setup_id)
LEFT JOIN run_totals USING (family)
LEFT JOIN drift_counts USING (family)
LEFT JOIN exclusions USING (family)
LEFT JOIN latest_campaigns USING (family)
ORDER BY family;

-- name: select_run_status
-- The checked status of one run, and whether any run of its instance is wrong.
-- The CTE shadows the table `observations`, which the macro would otherwise scan twice.
WITH observations AS MATERIALIZED (
    SELECT * EXCLUDE (curve, profile)
    FROM main.observations
    WHERE instance_id = $instance_id AND run_id > $runs_after
),
checked_runs AS (
    SELECT status, fault, configuration_id = $configuration_id AND finished_at = $finished_at AS is_requested_run
    FROM runs_until(9223372036854775807)
)
SELECT
    any_value(status) FILTER (is_requested_run) AS status, any_value(fault) FILTER (is_requested_run) AS fault,
    bool_or(status = 'wrong') AS is_any_wrong
FROM checked_runs;

-- name: select_prunable_instances
-- Instances that every family stored before $before, and only solved unless $also_added is true.
SELECT instance_id
FROM instances
WHERE origin <> 'imported'
GROUP BY instance_id
HAVING bool_and(added_at < $before AND (origin = 'seen' OR $also_added))
    AND ($family IS NULL OR bool_and(family = $family));
