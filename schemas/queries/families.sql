-- name: select_families
-- One row per family. It is started once it has an added or imported instance.
SELECT
    family, folder, setup_id, space_id,
    family IN (SELECT family FROM instances WHERE origin <> 'seen') AS is_started,
    family IN (SELECT family FROM instances WHERE origin = 'added') AS has_files
FROM families
ORDER BY family;

-- name: select_family_scenario
-- The scenario that `train` and `report` use: the current setup and space, and the latest objective.
WITH objectives AS (
    SELECT setup_id, objective, started_at FROM campaigns
    WHERE family = $family AND (kind = 'import' OR kind IN ('tune', 'collect') AND started_at < (
        SELECT applied_at FROM schema_versions WHERE version = 4
    ))
    UNION ALL
    SELECT setup_id, objective, saved_at FROM saved_setups WHERE family = $family
)
SELECT
    setup_id, space_id,
    coalesce(
        (SELECT arg_max(objective, started_at) FROM objectives WHERE objectives.setup_id = families.setup_id),
        'time'
    ) AS objective
FROM families
WHERE family = $family AND setup_id IS NOT NULL;

-- name: select_saved_setups
-- One row per saved setup of the family, latest first.
SELECT setup_id, space_id, objective, options, prototypes
FROM saved_setups
WHERE family = $family
ORDER BY saved_setup_id DESC;

-- name: select_legacy_setup
-- Release 0.1.0 kept only the latest options, in `families`. They belong to its last campaign that
-- ran the solver, unless a rejected command has since saved the options of another solver.
SELECT
    campaigns.setup_id, campaigns.space_id, campaigns.objective,
    json_merge_patch(
        CASE WHEN latest.solver = setups.solver OR latest.machine = 'imported' THEN sources ELSE '{}' END,
        json_object(
            'solver', setups.solver, 'gap', setups.stopping_gap, 'threads', setups.threads,
            'objective', families.objective, 'time_limit', families.time_limit_seconds
        )
    ) AS options,
    started_at AS saved_at,
    -- In release 0.1.0, `promote` did not restore the version's setup.
    coalesce(finished_at < (SELECT max(promoted_at) FROM promotions WHERE family = $family), false)
        AS is_before_promotion
FROM families
JOIN setups AS latest USING (setup_id)
JOIN campaigns USING (family)
JOIN setups ON setups.setup_id = campaigns.setup_id
WHERE family = $family AND sources IS NOT NULL AND kind IN ('tune', 'collect')
    AND started_at < (SELECT applied_at FROM schema_versions WHERE version = 4)
ORDER BY started_at DESC
LIMIT 1;

-- name: select_computed_features
-- One row per added instance, with the values of the features $names in that order.
SELECT list_transform($names::TEXT[], lambda name: vector[name]) AS features
FROM feature_vectors
SEMI JOIN (FROM instances WHERE family = $family AND origin = 'added') USING (instance_id)
WHERE source = 'computed'
ORDER BY instance_id;

-- name: select_setup
SELECT solver, solver_version, machine, time_limit_seconds, stopping_gap, threads, fixed
FROM setups
WHERE setup_id = $setup_id;

-- name: select_space
SELECT definition FROM spaces WHERE space_id = $space_id;

-- name: select_family_instances
SELECT instance_id, name, origin, group_name, side, cluster
FROM instances
LEFT JOIN splits USING (instance_id)
WHERE family = $family
ORDER BY name, instance_id;

-- name: select_feature_vectors
SELECT instance_id, source, vector
FROM feature_vectors
WHERE instance_id IN (SELECT unnest($instance_ids::BIGINT[]))
ORDER BY instance_id, source;

-- name: select_space_points
SELECT configuration_id, name, choices
FROM points
JOIN configurations USING (configuration_id)
WHERE space_id = $space_id AND solver = $solver
ORDER BY configuration_id;

-- name: select_points_from_other_spaces
-- The choices, in other spaces, of the configurations that ran under $setup_id but have no point
-- in $space_id.
SELECT configuration_id, choices
FROM points
SEMI JOIN (FROM observations WHERE setup_id = $setup_id) USING (configuration_id)
ANTI JOIN (FROM points WHERE space_id = $space_id) AS known USING (configuration_id)
WHERE space_id IN (SELECT space_id FROM campaigns WHERE family = $family);

-- name: select_last_run_id
SELECT coalesce(max(run_id), 0) AS last_run_id FROM observations;

-- name: select_instances_with_features
SELECT instance_id FROM feature_vectors WHERE source = 'computed';

-- name: find_instances
SELECT instance_id, family, name, origin
FROM instances
WHERE instance_id IN (SELECT unnest($instance_ids::BIGINT[])) OR name IN (SELECT unnest($names::TEXT[]));

-- name: mark_instances_added
-- Makes the instances that were only solved available for tuning.
UPDATE instances SET origin = 'added' WHERE family = $family AND origin = 'seen';

-- name: select_split_assignments
SELECT instance_id, side FROM splits;
