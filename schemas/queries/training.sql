-- name: select_training_runs
-- One row per run on the given instances. The loss of a censored run is a lower bound.
SELECT configuration_id, instance_id, loss, status = 'capped' AS is_censored
FROM run_costs_until($last_run_id)
WHERE setup_id = $setup_id AND objective = $objective
    AND instance_id IN (SELECT unnest($instance_ids::BIGINT[]))
ORDER BY run_id;

-- name: select_failure_loss
-- The loss that the objective assigns to a failed run under the given time limit.
SELECT log_cost('inf'::DOUBLE, objective, $time_limit::DOUBLE, shift)
FROM objectives
WHERE objective = $objective;
