-- The definition of every objective, for all solvers.
-- Views and macros use CASE, since DuckDB 1.4 and 1.5 cannot read a stored call of `if`.

CREATE OR REPLACE VIEW objectives AS
FROM (VALUES
    ('time', 's', 0.1::DOUBLE),
    ('gap', '', 0.001),
    ('primal_gap', '', 0.001),
    ('nodes', 'nodes', 10),
    ('primal_integral', 's', 0.001),
    ('primal_dual_integral', 's', 0.001)
) AS definitions (objective, unit, shift);
COMMENT ON VIEW objectives IS 'One row per objective, with the shift of its geometric mean.';

CREATE OR REPLACE MACRO is_finished(status) AS status IN ('optimal', 'infeasible', 'unbounded');

-- `list_contains`, because with IN DuckDB would materialise every run in memory.
CREATE OR REPLACE MACRO is_failure(status) AS
list_contains(['wrong', 'crashed', 'killed', 'memory_limit'], status);

-- Whether a dual bound cuts off a solution's objective value. Solvers prune within their stopping
-- gap, so a bound may overshoot by that much.
CREATE OR REPLACE MACRO cuts_off(sense, dual, primal, stopping_gap) AS
sense * (dual - primal) > (stopping_gap + 1e-5) * greatest(1, abs(dual), abs(primal));

-- The reason a run is wrong, or null. `best` is the best checked objective value known for the instance.
CREATE OR REPLACE MACRO run_fault(violation, status, sense, dual, best, stopping_gap) AS CASE
    WHEN violation IS NOT NULL THEN violation
    WHEN best IS NULL THEN NULL
    WHEN status = 'infeasible' THEN 'called infeasible, but a checked solution exists'
    WHEN cuts_off(sense, dual, best, stopping_gap) THEN 'its bound cuts off a checked solution'
END;

-- From 0 to 1 whenever there is a solution, and infinite when there is none.
CREATE OR REPLACE MACRO relative_gap(primal, bound) AS CASE
    WHEN primal IS NULL THEN 'inf'::DOUBLE
    WHEN bound IS NULL THEN 1
    WHEN abs(primal - bound) <= 1e-9 THEN 0
    ELSE least(1, abs(primal - bound) / greatest(abs(primal), abs(bound)))
END;

CREATE OR REPLACE MACRO final_gap(status, primal, dual, stopping_gap) AS CASE
    WHEN status IN ('infeasible', 'unbounded') THEN 0
    WHEN status = 'optimal' AND dual IS NULL THEN stopping_gap
    ELSE relative_gap(primal, dual)
END;

-- The integral of the gap as a step function of time, which is 1 before the first point of `curve`.
-- The gap is relative to `reference`, or to the dual bound if `reference` is null.
CREATE OR REPLACE MACRO gap_integral(curve, until_seconds, reference) AS
    least(coalesce(curve[1].seconds, until_seconds), until_seconds)
    + coalesce(list_sum(list_transform(curve, lambda point, i:
        least(1, relative_gap(point.primal, coalesce(reference, point.dual)))
        * greatest(0, least(coalesce(curve[i + 1].seconds, until_seconds), until_seconds) - point.seconds)
    )), 0);

-- The cost of a run, or null if the run does not determine it. Under `time`, a time-out costs ten
-- times the limit (PAR10). A failure has infinite cost.
CREATE OR REPLACE MACRO run_cost(
    objective, status, seconds, nodes, gap, primal, best, curve, time_limit
) AS CASE
    WHEN is_failure(status) THEN 'inf'::DOUBLE
    WHEN objective = 'time' THEN CASE WHEN status = 'time_limit' THEN 10 * time_limit ELSE seconds END
    WHEN status = 'capped' THEN NULL
    WHEN objective = 'nodes' THEN CASE WHEN status = 'time_limit' THEN 'inf'::DOUBLE ELSE nodes END
    WHEN objective = 'gap' THEN CASE WHEN is_finished(status) AND gap IS NOT NULL THEN 0 ELSE gap END
    WHEN curve IS NULL THEN NULL
    WHEN objective = 'primal_gap' THEN
        CASE WHEN status IN ('infeasible', 'unbounded') THEN 0 ELSE relative_gap(primal, best) END
    ELSE gap_integral(
        curve, CASE WHEN is_finished(status) THEN seconds ELSE time_limit END,
        CASE WHEN objective = 'primal_integral' THEN best END
    )
END;

-- The upper limit on a cost in a mean, which needs finite values. A time-out counts as the time
-- limit, a lower bound on its true time.
CREATE OR REPLACE MACRO cost_ceiling(objective, time_limit) AS CASE
    WHEN objective IN ('gap', 'primal_gap') THEN 2
    WHEN objective = 'nodes' THEN 1e9
    ELSE time_limit
END;

-- The loss that searches and models minimise: the shifted log cost, clipped at twice the ceiling.
CREATE OR REPLACE MACRO log_cost(cost, objective, time_limit, shift) AS
    ln(least(cost, 2 * cost_ceiling(objective, time_limit)) + shift);
