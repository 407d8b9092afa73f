-- name: select_schema_version
SELECT max(version) AS version FROM schema_versions;

-- name: insert_schema_version
INSERT INTO schema_versions VALUES ($version, make_timestamp(epoch_us(now())));

-- name: select_no_rows
-- For the column types. {table} is a table name from the source code, never user input.
SELECT * FROM {table} LIMIT 0;

-- name: insert_rows
-- $rows is a JSON list of objects, and $shape gives the type of each key.
INSERT INTO {table} BY NAME SELECT unnest(from_json($rows, $shape), max_depth := 2) {on_conflict};

-- name: archive_feature_vectors
-- Run before `merge_feature_vectors`, to archive the user feature values that it replaces.
INSERT INTO replaced_features
WITH newer AS (
    SELECT instance_id, unnest(map_keys(vector)) AS feature, unnest(map_values(vector)) AS value
    FROM (SELECT unnest(from_json($rows, $shape), max_depth := 2))
    WHERE source = 'user'
)
SELECT DISTINCT instance_id, feature, older.value, make_timestamp(epoch_us(now()))
FROM newer
JOIN (FROM features WHERE source = 'user' AND instance_id IN (SELECT instance_id FROM newer)) AS older
    USING (instance_id, feature)
WHERE older.value IS DISTINCT FROM newer.value;

-- name: merge_feature_vectors
-- Replaces `insert_rows` for this table. The last value of a feature wins.
MERGE INTO feature_vectors
USING (
    SELECT
        instance_id, source,
        list_reduce(list(vector ORDER BY row_index), lambda earlier, later: map_concat(earlier, later))
            AS vector
    FROM (
        SELECT unnest(input_rows, max_depth := 2), generate_subscripts(input_rows, 1) AS row_index
        FROM (SELECT from_json($rows, $shape) AS input_rows)
    )
    GROUP BY instance_id, source
) AS newer USING (instance_id, source)
WHEN MATCHED THEN UPDATE SET vector = map_concat(feature_vectors.vector, newer.vector)
WHEN NOT MATCHED THEN INSERT BY NAME;

-- name: on_conflict_families
ON CONFLICT DO UPDATE SET
    folder = coalesce(folder, excluded.folder),
    setup_id = coalesce(excluded.setup_id, setup_id),
    space_id = coalesce(excluded.space_id, space_id),
    objective = coalesce(excluded.objective, objective),
    time_limit_seconds = coalesce(excluded.time_limit_seconds, time_limit_seconds),
    sources = coalesce(excluded.sources, sources)

-- name: on_conflict_instances
ON CONFLICT DO UPDATE SET
    name = if(origin = 'seen' AND excluded.origin <> 'seen', excluded.name, name),
    origin = if(origin = 'seen', excluded.origin, origin),
    group_name = coalesce(excluded.group_name, group_name)

-- name: on_conflict_campaigns
ON CONFLICT DO UPDATE SET
    finished_at = excluded.finished_at, objective = excluded.objective, setup_id = excluded.setup_id

-- name: on_conflict_mirrors
ON CONFLICT DO UPDATE SET mlflow_run_id = excluded.mlflow_run_id, state = excluded.state

-- name: select_journal_entries
SELECT name FROM journal_entries;

-- name: delete_journal_entries
DELETE FROM journal_entries;

-- name: prepare_run_evaluation
-- Status, gap and loss of an unstored run. Prepared, because planning it can take longer than a solve.
PREPARE run_evaluation AS
WITH run AS (
    SELECT unnest(from_json($1::TEXT, '{
        "objective": "TEXT", "reported_status": "TEXT", "violation": "TEXT", "sense": "TINYINT",
        "seconds": "DOUBLE", "nodes": "BIGINT",
        "primal_bound": "DOUBLE", "dual_bound": "DOUBLE", "best_bound": "DOUBLE",
        "time_limit_seconds": "DOUBLE", "stopping_gap": "DOUBLE",
        "curve": [{"seconds": "DOUBLE", "primal": "DOUBLE", "dual": "DOUBLE"}]
    }'))
),
run_with_cost AS (
    SELECT
        objective, shift, time_limit_seconds,
        if(
            run_fault(violation, reported_status, sense, dual_bound, best_bound, stopping_gap) IS NULL,
            reported_status, 'wrong'
        ) AS status,
        final_gap(status, primal_bound, dual_bound, stopping_gap) AS gap,
        run_cost(
            objective, status, seconds, nodes, gap, primal_bound, best_bound, curve,
            time_limit_seconds
        ) AS cost
    FROM run
    JOIN objectives USING (objective)
)
SELECT status, gap, if(cost IS NULL, NULL, log_cost(cost, objective, time_limit_seconds, shift)) AS loss
FROM run_with_cost;

-- name: evaluate_run
-- EXECUTE takes no bound parameter. {run} is JSON, with its single quotes escaped.
EXECUTE run_evaluation('{run}');

-- name: select_objective
SELECT unit, shift FROM objectives WHERE objective = $objective;
