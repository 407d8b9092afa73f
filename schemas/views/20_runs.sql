-- A macro named `*_until` uses only the runs up to `last_run_id`. A model version stores that id,
-- so its training data can be reproduced after later runs have shown some runs to be wrong.

-- One row per instance: the best known primal and dual bounds among the runs with no violation.
-- A trusted solution passed the feasibility check with its integer variables rounded.
CREATE OR REPLACE MACRO best_bounds_until(last_run_id) AS TABLE
SELECT
    instance_id,
    any_value(sense) * min(CASE WHEN is_solution_trusted THEN sense * primal_bound END)
        AS best_trusted_bound,
    -- Includes the runs of release 0.1.0, whose solutions are not trusted.
    any_value(sense) * min(sense * primal_bound) AS best_claimed_bound,
    coalesce(best_trusted_bound, best_claimed_bound) AS best_bound,
    any_value(sense) * max(sense * dual_bound) AS best_dual_bound,
    any_value(sense) * max(CASE WHEN is_solution_trusted THEN sense * dual_bound END)
        AS best_trusted_dual_bound,
    -- False where no bound or claim of infeasibility can contradict a solution.
    cuts_off(any_value(sense), best_dual_bound, best_claimed_bound, 0)
        OR bool_or(reported_status = 'infeasible') AS has_conflict,
    bool_or(reported_status = 'unbounded') AS is_called_unbounded
FROM observations
WHERE run_id <= last_run_id AND sense IS NOT NULL AND violation IS NULL
GROUP BY instance_id;

-- One row per run, with its status after comparison with the other runs of its instance.
CREATE OR REPLACE MACRO runs_until(last_run_id) AS TABLE
-- Neither claim can be checked, so a majority of configurations decides; a tie means bounded.
-- Counting distinct values is slow, so it is done only for the instances that were called unbounded.
WITH boundedness AS (
    SELECT
        instance_id,
        count(DISTINCT CASE WHEN reported_status = 'unbounded' THEN configuration_id END)
            > count(DISTINCT CASE
                WHEN reported_status = 'optimal' OR reported_status <> 'unbounded' AND dual_bound IS NOT NULL
                THEN configuration_id
            END)
            AS is_unbounded
    FROM observations
    SEMI JOIN (SELECT instance_id FROM observations WHERE reported_status = 'unbounded') USING (instance_id)
    WHERE run_id <= last_run_id AND sense IS NOT NULL AND violation IS NULL
    GROUP BY instance_id
),
instance_facts AS (
    FROM best_bounds_until(last_run_id) AS best_bounds LEFT JOIN boundedness USING (instance_id)
),
checked_runs AS (
    SELECT
        observations.*, best_bound, time_limit_seconds, stopping_gap,
        coalesce(
            run_fault(violation, reported_status, sense, dual_bound, best_trusted_bound, stopping_gap),
            CASE
                WHEN sense IS NULL OR (has_conflict OR is_called_unbounded) IS NOT TRUE THEN NULL
                WHEN reported_status = 'unbounded' AND NOT is_unbounded
                    THEN 'called unbounded, but other runs found a bound'
                WHEN reported_status = 'optimal' AND is_unbounded
                    THEN 'called optimal, but most configurations found it unbounded'
                WHEN is_solution_trusted THEN NULL
                -- If an untrusted solution contradicts a dual bound, both runs are wrong until a
                -- trusted run refutes one of them.
                WHEN (reported_status = 'infeasible' AND best_claimed_bound IS NOT NULL
                        OR cuts_off(sense, dual_bound, best_claimed_bound, stopping_gap))
                    AND NOT coalesce(cuts_off(sense, best_trusted_dual_bound, best_claimed_bound, stopping_gap), false)
                    THEN 'it contradicts a solution that was not checked with its integers rounded'
                WHEN cuts_off(sense, best_dual_bound, primal_bound, stopping_gap)
                    AND NOT coalesce(cuts_off(sense, best_dual_bound, best_trusted_bound, stopping_gap), false)
                    THEN 'its solution was not checked with its integers rounded, and beats the bound of another run'
            END
        ) AS fault
    FROM observations
    JOIN setups USING (setup_id)
    LEFT JOIN instance_facts USING (instance_id)
    WHERE run_id <= last_run_id
)
SELECT
    *,
    CASE WHEN fault IS NULL THEN reported_status ELSE 'wrong' END AS status,
    CASE
        WHEN sense IS NULL THEN imported_gap
        ELSE final_gap(reported_status, primal_bound, dual_bound, stopping_gap)
    END AS gap
FROM checked_runs;

-- The configurations that a family must not recommend. A wrong run counts if it was made under a
-- setup of the family, with any time limit, and the baseline was not wrong on that instance too.
-- It stops counting once another solver version has finished the instance with that configuration.
CREATE OR REPLACE MACRO exclusions_until(last_run_id) AS TABLE
WITH family_setups AS (
    SELECT DISTINCT family, solver, machine, stopping_gap, threads, fixed, configuration_id AS baseline_id
    FROM campaigns
    JOIN setups USING (setup_id)
    JOIN points USING (space_id)
    JOIN configurations USING (configuration_id, solver)
    WHERE kind IN ('tune', 'collect', 'import') AND choices = '{}'
),
wrong_runs AS MATERIALIZED (
    SELECT
        run_id, setup_id, instance_id, configuration_id,
        is_solution_trusted OR violation IS NOT NULL OR sense IS NULL AS is_certain
    FROM runs_until(last_run_id)
    WHERE status = 'wrong'
),
family_runs AS (
    SELECT
        family, run_id, instance_id, configuration_id, is_certain, baseline_id, setups.solver,
        solver_version
    FROM wrong_runs
    JOIN setups USING (setup_id)
    JOIN instances USING (instance_id)
    JOIN family_setups USING (family, solver, threads, fixed)
    -- An import does not state its gap.
    WHERE setups.stopping_gap = family_setups.stopping_gap OR family_setups.machine = 'imported'
),
finished_reruns AS (
    SELECT run_id, instance_id, configuration_id, solver_version
    FROM observations
    SEMI JOIN wrong_runs USING (instance_id, configuration_id)
    ANTI JOIN wrong_runs AS same_run USING (run_id)
    JOIN setups USING (setup_id)
    WHERE run_id <= last_run_id AND is_finished(reported_status)
)
SELECT DISTINCT family, configuration_id
FROM family_runs AS failed
ANTI JOIN (FROM family_runs WHERE configuration_id = baseline_id AND is_certain) AS baseline_runs
    USING (family, solver, instance_id)
ANTI JOIN finished_reruns
    ON finished_reruns.instance_id = failed.instance_id AND finished_reruns.configuration_id = failed.configuration_id
    AND finished_reruns.run_id > failed.run_id AND finished_reruns.solver_version <> failed.solver_version;

CREATE OR REPLACE VIEW runs AS
SELECT
    run_id, campaign_id, setup_id, instance_id, configuration_id, seed, status, solver_status,
    seconds, read_seconds, cpu_seconds, cap_seconds, peak_memory_mb, primal_bound, dual_bound, gap,
    nodes, fault, log_tail, finished_at
FROM runs_until(9223372036854775807);
COMMENT ON VIEW runs IS
'One row per run. It is `wrong` if its solution fails the check or a checked solution contradicts it.';

CREATE OR REPLACE MACRO run_costs_until(last_run_id) AS TABLE
-- A failure is infinite under every objective, so objectives that an import did not measure are
-- removed, or they would consist of failures alone.
WITH imported_metrics AS (
    SELECT
        setup_id, family, count(nodes) > 0 AS has_nodes, count(imported_gap) > 0 AS has_gap,
        count(imported_primal_integral) > 0 AS has_primal_integral,
        count(imported_primal_dual_integral) > 0 AS has_primal_dual_integral
    FROM main.observations
    JOIN instances USING (instance_id)
    WHERE run_id <= last_run_id
        AND setup_id IN (SELECT setup_id FROM setups WHERE machine = 'imported')
    GROUP BY setup_id, family
),
absent_objectives AS (
    SELECT setup_id, instance_id, objective
    FROM imported_metrics
    JOIN instances USING (family)
    CROSS JOIN objectives
    WHERE NOT CASE objective
        WHEN 'time' THEN true
        WHEN 'nodes' THEN has_nodes
        WHEN 'gap' THEN has_gap
        WHEN 'primal_integral' THEN has_primal_integral
        WHEN 'primal_dual_integral' THEN has_primal_dual_integral
        ELSE false
    END
),
costs AS (
    SELECT
        run_id, campaign_id, setup_id, objective, instance_id, configuration_id, seed, status,
        time_limit_seconds, shift,
        coalesce(
            run_cost(
                objective, status, seconds, nodes, gap, primal_bound, best_bound, curve,
                time_limit_seconds
            ),
            CASE objective
                WHEN 'primal_integral' THEN imported_primal_integral
                WHEN 'primal_dual_integral' THEN imported_primal_dual_integral
            END
        ) AS cost
    FROM runs_until(last_run_id), objectives
)
SELECT
    run_id, campaign_id, setup_id, objective, instance_id, configuration_id, seed, status, cost,
    log_cost(cost, objective, time_limit_seconds, shift) AS loss
FROM costs
ANTI JOIN absent_objectives USING (setup_id, instance_id, objective)
WHERE cost IS NOT NULL;

CREATE OR REPLACE VIEW run_costs AS FROM run_costs_until(9223372036854775807);
COMMENT ON VIEW run_costs IS 'One row per run and objective for which it has a cost.';

CREATE OR REPLACE VIEW features AS
SELECT instance_id, unnest(map_keys(vector)) AS feature, unnest(map_values(vector)) AS value, source
FROM feature_vectors;
COMMENT ON VIEW features IS 'One row per instance and feature.';

CREATE OR REPLACE VIEW feature_history AS
SELECT instance_id, feature, value, replaced_at FROM replaced_features
UNION ALL
SELECT instance_id, feature, value, NULL FROM features WHERE source = 'user';
COMMENT ON VIEW feature_history IS
'One row per value that a user feature has had. `replaced_at` is null for the current one.';

CREATE OR REPLACE VIEW bounds AS
SELECT run_id, point.seconds AS seconds, point.primal AS primal_bound, point.dual AS dual_bound
FROM (SELECT run_id, unnest(curve) AS point FROM observations);
COMMENT ON VIEW bounds IS 'One row per run and time at which a bound changed.';

CREATE OR REPLACE VIEW components AS
SELECT run_id, part.component AS component, part.seconds AS seconds, part.successes AS successes
FROM (SELECT run_id, unnest(profile) AS part FROM observations);
COMMENT ON VIEW components IS
'One row per run and solver component that took time. Components overlap: a heuristic solves LPs.';
