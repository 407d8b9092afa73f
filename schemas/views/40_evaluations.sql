CREATE OR REPLACE VIEW models AS
WITH champions AS (
    SELECT family, arg_max(version, promotion_id) AS champion FROM promotions GROUP BY family
)
SELECT
    family, version, method, coalesce(version = champion, false) AS is_champion, mlflow_run_id,
    summary, objective, setup_id, space_id, seed, last_run_id, training_instances, subset,
    code_version, metrics, campaign_id, model_id, created_at
FROM model_versions
LEFT JOIN champions USING (family)
LEFT JOIN mirrors ON subject_id = model_id;
COMMENT ON VIEW models IS 'One row per model version.';

-- The policies that others are measured against. `baseline` and `untuned` are the baselines of
-- other solvers: of the first that the user named, and of the fastest of the rest.
CREATE OR REPLACE MACRO is_reference_policy(policy) AS
list_contains(['default', 'baseline', 'untuned', 'champion'], policy);

CREATE OR REPLACE VIEW evaluations AS
-- Shadows the table inside the macros; otherwise DuckDB may compute the cost of every stored run.
WITH observations AS NOT MATERIALIZED (
    FROM main.observations WHERE instance_id IN (SELECT instance_id FROM picks)
)
SELECT
    evaluation_id, campaign_id, family, setup_id, objective, model_version, side, holds_out, policy,
    instance_id, seed, configuration_id,
    CASE WHEN is_censored AND NOT is_reference_policy(policy) THEN 'inf'::DOUBLE ELSE cost END AS cost,
    coalesce(is_solved, false) AS is_solved, created_at,
    coalesce(objective = 'time' AND isinf(seed_costs.cost), false) AS is_failed,
    coalesce(is_censored AND is_reference_policy(policy), false) AS is_lower_bound
FROM picks
LEFT JOIN seed_costs_until(9223372036854775807) AS seed_costs
    USING (setup_id, objective, instance_id, configuration_id, seed);
COMMENT ON VIEW evaluations IS
'One row per evaluation, policy, instance and seed. The cost is null if that choice was never run. A capped run costs its time if the policy is a reference, and infinity otherwise, so a gain is never overstated.';

-- The 97.5% quantile of Student's t: tabulated, then by its Cornish-Fisher expansion.
CREATE OR REPLACE MACRO t_975(degrees) AS CASE
    WHEN degrees < 1 THEN NULL
    WHEN degrees <= 5 THEN [12.706, 4.303, 3.182, 2.776, 2.571][degrees]
    ELSE 1.959964 + 2.372271 / degrees + 2.822499 / degrees ** 2 + 2.55585 / degrees ** 3
END;

-- Undoes the shift of a geometric mean. The floor keeps a ratio of two zero costs at 1.
CREATE OR REPLACE MACRO unshifted(mean_log, shift) AS greatest(exp(mean_log) - shift, shift / 1000);

CREATE OR REPLACE MACRO evaluation_pairs_against(reference_policy) AS TABLE
WITH seed_rows AS (
    SELECT
        evaluations.*, shift,
        CASE WHEN cost IS NOT NULL THEN least(cost, cost_ceiling(objective, time_limit_seconds)) END
            AS clipped_cost,
        -- PAR10: a failure costs as much as a time-out.
        CASE WHEN objective = 'time' AND isinf(cost) THEN 10 * time_limit_seconds ELSE cost END
            AS penalised
    FROM evaluations
    JOIN setups USING (setup_id)
    JOIN objectives USING (objective)
),
case_means AS (
    SELECT
        evaluation_id, campaign_id, family, setup_id, objective, model_version, side, holds_out,
        policy, instance_id, CASE WHEN holds_out = 'seeds' THEN seed ELSE 0 END AS seed, shift, created_at,
        avg(ln(clipped_cost + shift)) AS log_cost,
        avg(clipped_cost) AS mean_cost,
        avg(penalised) AS penalised_cost,
        avg(is_solved::INTEGER) FILTER (cost IS NOT NULL) AS solved,
        bool_or(is_failed) AS is_failed,
        avg(is_lower_bound::INTEGER) AS capped
    FROM seed_rows
    GROUP BY
        evaluation_id, campaign_id, family, setup_id, objective, model_version, side, holds_out,
        policy, instance_id, CASE WHEN holds_out = 'seeds' THEN seed ELSE 0 END, shift, created_at
)
SELECT
    evaluation_id, campaign_id, family, setup_id, objective, model_version, side, holds_out, policy,
    instance_id, seed, shift, log_cost, mean_cost, penalised_cost, solved,
    any_value(log_cost) FILTER (policy = reference_policy) OVER (
        PARTITION BY evaluation_id, family, instance_id, seed
    ) - log_cost AS log_gain,
    created_at, is_failed, capped
FROM case_means;

CREATE OR REPLACE VIEW evaluation_pairs AS FROM evaluation_pairs_against('default');
COMMENT ON VIEW evaluation_pairs IS
'One row per evaluation, policy and held-out instance (or seed), with its gain over the default.';

CREATE OR REPLACE MACRO evaluation_summary_against(reference_policy) AS TABLE
WITH totals AS (
    SELECT
        evaluation_id, campaign_id, family, setup_id, objective, model_version, side, holds_out,
        policy, shift, created_at,
        count(*) AS cases,
        count(*) - count(log_cost) AS unmeasured,
        -- A capped policy may be slower than it appears, so it has no speed-up.
        count(*) = count(log_cost) AND bool_and(policy = reference_policy OR coalesce(capped, 0) = 0)
            AS is_comparable,
        avg(log_cost) AS mean_log,
        avg(log_gain) AS gain,
        t_975(count(log_gain) - 1) * stddev_samp(log_gain) / sqrt(count(log_gain)) AS margin,
        sum(mean_cost) AS total,
        avg(penalised_cost) AS mean_penalised,
        sum(solved) AS solved,
        count(*) FILTER (is_failed) AS failed,
        count(*) FILTER (capped > 0) AS capped,
        count(*) FILTER (log_gain > ln(1.1)) AS wins,
        count(*) FILTER (log_gain < -ln(1.1)) AS losses,
        CASE WHEN count(log_gain) > 0 THEN greatest(1, exp(-min(log_gain))) END AS worst_slowdown
    FROM evaluation_pairs_against(reference_policy)
    GROUP BY ALL
)
SELECT
    evaluation_id, campaign_id, family, setup_id, objective, model_version, side, holds_out, policy,
    cases, unmeasured,
    -- Null if any case is unmeasured, since a mean over the measured cases alone would be biased.
    CASE WHEN unmeasured = 0 THEN greatest(0, exp(mean_log) - shift) END AS cost,
    CASE WHEN is_comparable AND gain IS NOT NULL
        THEN unshifted(mean_log + gain, shift) / unshifted(mean_log, shift) END AS speedup,
    CASE WHEN is_comparable AND margin IS NOT NULL
        THEN unshifted(mean_log + gain - margin, shift) / unshifted(mean_log, shift) END AS speedup_low,
    CASE WHEN is_comparable AND margin IS NOT NULL
        THEN unshifted(mean_log + gain + margin, shift) / unshifted(mean_log, shift) END AS speedup_high,
    CASE WHEN unmeasured = 0 THEN total END AS total,
    CASE WHEN unmeasured = 0 THEN mean_penalised END AS mean_penalised,
    solved, wins, losses, worst_slowdown, created_at, failed, capped
FROM totals;

CREATE OR REPLACE VIEW evaluation_summary AS FROM evaluation_summary_against('default');
COMMENT ON VIEW evaluation_summary IS
'One row per evaluation and policy: its shifted geometric mean, and its speed-up over the default with a paired 95% interval.';
