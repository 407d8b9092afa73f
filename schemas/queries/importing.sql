-- name: select_latest_import
-- At most one row: the family's latest import. `has_chosen_baseline` covers all of its imports.
SELECT
    setup_id, space_id, objective, options,
    bool_or((options ->> 'baseline') IS NOT NULL) OVER () AS has_chosen_baseline
FROM campaigns
WHERE family = $family AND kind = 'import'
ORDER BY started_at DESC, campaign_id
LIMIT 1;

-- name: select_family_by_source
-- At most one row: the family that the path `source` was last imported into.
SELECT family
FROM campaigns
WHERE kind = 'import' AND (options ->> 'source') = $source
ORDER BY started_at DESC, campaign_id
LIMIT 1;

-- name: select_stored_incoming_runs
-- One row for each run in the registered table `incoming` that is already stored. A run that is
-- stored n times matches its first n copies in `incoming`; further copies are new repetitions.
-- Values are rounded because a spreadsheet drops the last digits when it saves a table.
WITH stored_runs AS (
    SELECT
        instance_id, configuration_id, seed, reported_status, round(seconds, 6) AS seconds, nodes,
        round(imported_gap, 9) AS gap,
        round(imported_primal_integral, 6) AS primal_integral,
        round(imported_primal_dual_integral, 6) AS primal_dual_integral,
        min(run_id) AS first_run_id, count(*) AS copies
    FROM observations
    WHERE setup_id = $setup_id
    GROUP BY ALL
)
SELECT incoming.position
FROM incoming
JOIN stored_runs AS stored
    ON incoming.instance_id = stored.instance_id
    AND incoming.configuration_id = stored.configuration_id
    AND incoming.seed = stored.seed
    AND incoming.status = stored.reported_status
    AND round(incoming.seconds, 6) = stored.seconds
    AND incoming.nodes::BIGINT IS NOT DISTINCT FROM stored.nodes
    AND round(incoming.gap, 9) IS NOT DISTINCT FROM stored.gap
    AND round(incoming.primal_integral, 6) IS NOT DISTINCT FROM stored.primal_integral
    AND round(incoming.primal_dual_integral, 6) IS NOT DISTINCT FROM stored.primal_dual_integral
QUALIFY row_number() OVER (PARTITION BY first_run_id ORDER BY incoming.position) <= copies;

-- name: insert_incoming_runs
-- Inserts every run of the registered table `incoming`.
INSERT INTO observations BY NAME
SELECT
    $campaign_id AS campaign_id, $setup_id AS setup_id, instance_id, configuration_id, seed,
    if(status = 'capped', seconds, NULL) AS cap_seconds, status AS reported_status, solver_status,
    seconds, nodes, gap AS imported_gap, primal_integral AS imported_primal_integral,
    primal_dual_integral AS imported_primal_dual_integral
FROM incoming;

-- name: rank_configurations_by_cost
-- One row per configuration, by descending instance count and then by ascending mean cost.
-- A failure counts as a timeout.
WITH instance_costs AS (
    SELECT
        configuration_id,
        avg(least(cost, 10 * cost_ceiling($objective, $time_limit::DOUBLE))) AS cost
    FROM run_costs
    WHERE setup_id = $setup_id AND objective = $objective
        AND instance_id IN (SELECT instance_id FROM instances WHERE family = $family)
    GROUP BY configuration_id, instance_id
)
SELECT configuration_id
FROM instance_costs
GROUP BY configuration_id
ORDER BY count(*) DESC, round(avg(cost), 9), configuration_id;
