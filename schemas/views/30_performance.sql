-- The median, or the larger of the two middle values if their count is even.
CREATE OR REPLACE MACRO upper_median(value) AS -quantile_disc(-value, 0.5);

-- One row per seed: the mean cost of its uncapped runs, or else the highest censored cost.
-- CASE is faster here than the equivalent FILTER clause.
CREATE OR REPLACE MACRO seed_costs_until(last_run_id) AS TABLE
SELECT
    setup_id, objective, instance_id, configuration_id, seed,
    coalesce(avg(CASE WHEN status <> 'capped' THEN cost END), max(cost)) AS cost,
    avg(CASE WHEN status <> 'capped' THEN cost END) IS NULL AS is_censored,
    bool_or(status = 'wrong') AS is_wrong,
    bool_and(CASE WHEN status <> 'capped' THEN is_finished(status) END) AS is_solved
FROM run_costs_until(last_run_id)
GROUP BY setup_id, objective, instance_id, configuration_id, seed;

-- The median cost over seeds, or infinity if any run is wrong. It is censored if a censored cost is
-- at or below it, since the true median may then be higher.
CREATE OR REPLACE MACRO median_costs_until(last_run_id) AS TABLE
WITH medians AS (
    SELECT
        setup_id, objective, instance_id, configuration_id,
        upper_median(cost) AS median, bool_or(is_wrong) AS is_wrong,
        min(CASE WHEN is_censored THEN cost END) AS lowest_cap, count(*) AS seeds
    FROM seed_costs_until(last_run_id)
    GROUP BY setup_id, objective, instance_id, configuration_id
)
SELECT
    family, setup_id, objective, instance_id, configuration_id,
    CASE WHEN is_wrong THEN 'inf'::DOUBLE ELSE median END AS cost,
    NOT is_wrong AND coalesce(lowest_cap <= median, false) AS is_censored,
    seeds
FROM medians
JOIN instances USING (instance_id);

-- The paper's ρ (section 2.3) for a table shaped like `median_costs_until`. Ties share their
-- average rank. Infinity sorts last, which ranks exactly as the largest finite cost plus γ does.
CREATE OR REPLACE MACRO scored(costs) AS TABLE
WITH ranked AS (
    SELECT *, (rank() OVER by_cost + count(*) OVER by_cost) / 2 AS average_rank
    FROM query_table(costs)
    WINDOW by_cost AS (PARTITION BY family, setup_id, objective, is_censored ORDER BY cost)
),
ranges AS (
    SELECT *, min(average_rank) OVER all_costs AS best_rank, max(average_rank) OVER all_costs AS worst_rank
    FROM ranked
    WINDOW all_costs AS (PARTITION BY family, setup_id, objective, is_censored)
)
SELECT
    * EXCLUDE (average_rank, best_rank, worst_rank),
    CASE
        WHEN is_censored THEN NULL
        WHEN best_rank = worst_rank THEN 1
        ELSE (worst_rank - average_rank) / (worst_rank - best_rank)
    END AS score
FROM ranges;

CREATE OR REPLACE VIEW performance AS
WITH costs AS (FROM median_costs_until(9223372036854775807))
SELECT family, setup_id, objective, instance_id, configuration_id, cost, is_censored, score, seeds
FROM scored('costs');
COMMENT ON VIEW performance IS
'One row per family, setup, objective, instance and configuration: the median cost over seeds, and its score from 0 (worst) to 1 (best).';
