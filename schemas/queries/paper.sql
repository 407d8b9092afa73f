-- name: select_paper_labels
-- Steps 3 and 4 on the training instances only, so that no other instance affects a rank.
WITH costs AS (
    FROM median_costs_until($last_run_id)
    WHERE family = $family AND setup_id = $setup_id AND objective = $objective
        AND instance_id IN (SELECT unnest($instance_ids::BIGINT[]))
        AND configuration_id IN (SELECT configuration_id FROM points WHERE space_id = $space_id)
)
SELECT instance_id, configuration_id, score
FROM scored('costs')
WHERE NOT is_censored
ORDER BY instance_id, configuration_id;

-- name: insert_paper_samples
-- Step 7: assign each sample to a split, unless `fit_id` is already stored. The caller registers
-- the table `clustered`.
INSERT INTO paper_samples
SELECT
    $fit_id, instance_id, configuration_id, cluster,
    paper_side(
        row_number() OVER (
            PARTITION BY cluster ORDER BY paper_draw($seed, instance_id, configuration_id)
        ),
        count(*) OVER (PARTITION BY cluster)
    )
FROM clustered
WHERE NOT EXISTS (FROM paper_fits WHERE fit_id = $fit_id)
ORDER BY instance_id, configuration_id;

-- name: select_paper_sample_splits
-- One row per sample, in the order of its labels, with a flag for each split.
SELECT side = 'train' AS train, side = 'validation' AS validation, side = 'test' AS test
FROM paper_samples
WHERE fit_id = $fit_id
ORDER BY instance_id, configuration_id;

-- name: select_paper_instances
-- The instances that have a score for at least one configuration of the space.
SELECT instance_id, bool_or(configuration_id = $default_id) AS has_default
FROM median_costs_until($last_run_id)
JOIN instances USING (family, instance_id)
WHERE family = $family AND setup_id = $setup_id AND objective = $objective
    AND origin <> 'seen' AND NOT is_censored
    AND configuration_id IN (SELECT configuration_id FROM points WHERE space_id = $space_id)
GROUP BY instance_id
ORDER BY instance_id;

-- name: insert_paper_splits
-- Step 5: draw the out-of-sample instances of every repetition.
INSERT INTO paper_splits
SELECT
    $campaign_id, repetition, instance_id,
    paper_is_out_of_sample(
        row_number() OVER (
            PARTITION BY repetition ORDER BY paper_draw($seed, repetition, instance_id)
        ),
        count(*) OVER (PARTITION BY repetition)
    )
FROM generate_series(1, $repetitions) AS repetitions (repetition),
    unnest($instance_ids::BIGINT[]) AS requested (instance_id);

-- name: select_paper_splits
SELECT
    repetition,
    list(instance_id ORDER BY instance_id) FILTER (NOT is_out_of_sample) AS in_sample,
    list(instance_id ORDER BY instance_id) FILTER (is_out_of_sample) AS out_of_sample
FROM paper_splits
WHERE campaign_id = $campaign_id
GROUP BY repetition
ORDER BY repetition;

-- name: insert_paper_scores
-- Step 9d, with the scores of `performance`. The caller registers the table `chosen`.
INSERT INTO paper_scores
WITH costs AS (
    FROM median_costs_until($last_run_id)
    WHERE family = $family AND setup_id = $setup_id AND objective = $objective
),
scores AS (SELECT instance_id, configuration_id, score FROM scored('costs')),
defaults AS (
    SELECT instance_id, score AS default_score FROM scores WHERE configuration_id = $default_id
)
SELECT campaign_id, repetition, policy, recommendation_id, score, default_score
FROM chosen
LEFT JOIN scores USING (instance_id, configuration_id)
LEFT JOIN defaults USING (instance_id);

-- name: select_paper_table_1
FROM table_1 WHERE campaign_id = $campaign_id;
