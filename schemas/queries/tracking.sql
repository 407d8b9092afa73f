-- name: select_mirror_subjects
-- One row per MLflow run that should exist. `state` changes whenever the run's contents do.
WITH run_counts AS (
    SELECT campaign_id, count(*) AS runs, count(*) FILTER (status = 'wrong') AS wrong
    FROM runs
    WHERE instance_id IN (SELECT instance_id FROM instances WHERE family = $family)
    GROUP BY campaign_id
),
pick_counts AS (
    SELECT campaign_id, count(*) AS picks
    FROM picks
    GROUP BY campaign_id
),
subjects AS (
    SELECT
        campaign_id AS subject_id, 'campaign' AS kind, started_at,
        finished_at IS NULL AS is_interrupted,
        concat_ws(' ', finished_at, objective, runs, wrong, picks) AS state
    FROM campaigns
    LEFT JOIN run_counts USING (campaign_id)
    LEFT JOIN pick_counts USING (campaign_id)
    WHERE family = $family
    UNION ALL
    SELECT
        model_id, 'version', created_at, false,
        concat_ws(
            ' ',
            (SELECT count(*) FROM picks WHERE family = $family AND model_version = version),
            (SELECT count(*) FROM recommendations WHERE family = $family AND model_version = version),
            (SELECT count(*) FROM withdrawals WHERE family = $family),
            (SELECT sum(wrong) FROM run_counts)
        )
    FROM model_versions
    WHERE family = $family
    UNION ALL
    -- Production use. Its id is that of its first recommendation, so it differs between workspaces.
    SELECT
        arg_min(recommendation_id, (created_at, recommendation_id)), 'everyday', min(created_at),
        false,
        concat_ws(
            ' ', count(*), (SELECT concat_ws(' ', runs, wrong) FROM run_counts WHERE campaign_id IS NULL)
        )
    FROM recommendations
    WHERE family = $family AND campaign_id IS NULL
    HAVING count(*) > 0
)
SELECT
    subject_id, kind, started_at, is_interrupted, subjects.state,
    mlflow_run_id AS mirrored_run_id, mirrors.state AS mirrored_state
FROM subjects
LEFT JOIN mirrors USING (subject_id)
ORDER BY started_at, subject_id;

-- name: select_mirror_versions
SELECT version, model_id, is_champion, summary FROM models WHERE family = $family ORDER BY version;

-- name: select_mirror_campaign
SELECT
    kind, setup_id, space_id, objective, seed, budget_seconds, options, started_at, finished_at,
    row_number() OVER (PARTITION BY kind ORDER BY started_at, campaign_id) AS number
FROM campaigns
WHERE family = $family
QUALIFY campaign_id = $campaign_id;

-- name: select_mirror_version
SELECT
    version, method, campaign_id, setup_id, space_id, objective, seed, last_run_id,
    training_instances, subset, code_version, summary, metrics, body, created_at
FROM model_versions
WHERE model_id = $model_id;

-- name: select_mirror_runs
-- The runs of $campaign_id, the training runs of $model_id, or production solves if both are null.
WITH selected_runs AS (
    SELECT run_id FROM observations WHERE campaign_id = $campaign_id
    UNION ALL
    SELECT run_id
    FROM observations
    JOIN (
        SELECT setup_id, last_run_id, unnest(training_instances) AS instance_id
        FROM model_versions
        WHERE model_id = $model_id
    ) USING (setup_id, instance_id)
    WHERE run_id <= last_run_id
    UNION ALL
    SELECT run_id
    FROM observations
    SEMI JOIN (FROM recommendations WHERE family = $family AND campaign_id IS NULL)
        USING (instance_id, configuration_id)
    WHERE campaign_id IS NULL AND $campaign_id IS NULL AND $model_id IS NULL
)
SELECT
    run_id, instances.name AS instance, configurations.name AS configuration, seed, status, seconds,
    cap_seconds, primal_bound, dual_bound, gap, nodes, fault, instance_id, configuration_id
FROM runs
SEMI JOIN selected_runs USING (run_id)
JOIN instances USING (instance_id)
JOIN configurations USING (configuration_id)
WHERE family = $family
ORDER BY run_id;

-- name: select_mirror_recommendations
-- The recommendations of $campaign_id or $version, including selections for held-out instances, or
-- the production recommendations if both are null.
WITH selected_recommendations AS (
    SELECT
        campaign_id, if(campaign_id IS NULL, 'everyday', 'reproduce') AS purpose, instance_id,
        configuration_id, model_version, formulation, predicted, seconds, reason, created_at
    FROM recommendations
    WHERE family = $family AND (
        campaign_id IS NULL OR campaign_id IN (SELECT campaign_id FROM campaigns WHERE kind = 'reproduce')
    )
    UNION ALL BY NAME
    SELECT DISTINCT
        campaign_id, side AS purpose, instance_id, configuration_id, model_version,
        policy AS formulation, created_at
    FROM picks
    WHERE family = $family AND NOT is_reference_policy(policy) AND policy NOT IN ('best_fixed', 'oracle')
)
SELECT
    instances.name AS instance, configurations.name AS configuration, purpose, model_version,
    formulation, predicted, seconds, reason, created_at, instance_id, configuration_id
FROM selected_recommendations
JOIN instances USING (instance_id)
JOIN configurations USING (configuration_id)
WHERE family = $family AND (
    campaign_id = $campaign_id
    OR model_version = $version
    OR (purpose = 'everyday' AND $campaign_id IS NULL AND $version IS NULL)
)
ORDER BY created_at, instance, instance_id;

-- name: select_mirror_configurations
SELECT name AS configuration, parameters::TEXT AS parameters, configuration_id
FROM configurations
WHERE configuration_id IN (SELECT unnest($configuration_ids::BIGINT[]))
ORDER BY name, configuration_id;

-- name: select_mirror_instances
SELECT instance_id, name AS instance, side
FROM instances
LEFT JOIN splits USING (instance_id)
WHERE family = $family AND instance_id IN (SELECT unnest($instance_ids::BIGINT[]))
ORDER BY name, instance_id;

-- name: select_latest_family
SELECT family
FROM (
    SELECT family, started_at AS used_at FROM campaigns
    UNION ALL SELECT family, created_at FROM model_versions
    UNION ALL SELECT family, NULL FROM recommendations
)
ORDER BY used_at DESC NULLS LAST, family
LIMIT 1;

-- name: select_mlflow_tag_table
-- This and the following queries run in MLflow's SQLite database. No row means it has no schema yet.
SELECT name FROM sqlite_master WHERE name = 'experiment_tags';

-- name: select_mlflow_artifact_locations
-- Local artifacts only: those stored by a server do not move with the database file.
SELECT value, artifact_location
FROM experiments
JOIN experiment_tags USING (experiment_id)
WHERE key = ? AND artifact_location LIKE 'file:%';

-- name: relocate_mlflow_experiments
UPDATE experiments SET artifact_location = $new WHERE artifact_location = $old;

-- name: relocate_mlflow_runs
UPDATE runs SET artifact_uri = replace(artifact_uri, $old, $new) WHERE instr(artifact_uri, $old) = 1;

-- name: relocate_mlflow_model_versions
UPDATE model_versions
SET source = replace(source, $old, $new), storage_location = replace(storage_location, $old, $new)
WHERE instr(storage_location, $old) = 1;
