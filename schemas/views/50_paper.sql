-- The experiment of Iommazzo et al., section 5.2.

-- The sort key of a seeded shuffle. Unlike hash() and random(), MD5 is the same in every release.
CREATE OR REPLACE MACRO paper_draw(seed, first, second) AS
    md5_number(concat_ws(':', seed, first, second));

-- Step 5: 11 of every 41 instances, and at least one, are out of sample.
CREATE OR REPLACE MACRO paper_is_out_of_sample(place, total) AS
    place <= greatest(1, round(total * 11 / 41));

-- Step 7: split a cluster into 75% train, 20% validation and 5% test.
CREATE OR REPLACE MACRO paper_side(place, total) AS CASE
    WHEN place = 1 OR 100 * place <= 75 * total THEN 'train'
    WHEN 100 * place <= 95 * total THEN 'validation'
    ELSE 'test'
END;

-- Steps 9e to 9g.
CREATE OR REPLACE VIEW paper_outcomes AS
SELECT
    campaign_id, repetition, policy, instance_id, configuration_id, formulation, predicted, r,
    seconds, score, default_score,
    score > default_score AS is_improvement,
    score >= default_score - 0.001 AS is_non_worsening,
    abs(score - default_score) AS difference
FROM paper_scores
JOIN recommendations USING (campaign_id, recommendation_id);
COMMENT ON VIEW paper_outcomes IS
'One row per reproduction, repetition, policy and out-of-sample instance. The comparison columns are null if the choice or the default was never measured.';

-- Steps 10 and 11. The paper's mean and stdev of im and nw are over the repetitions' fractions of
-- cases, and its stdev is the population standard deviation.
CREATE OR REPLACE VIEW table_1 AS
WITH repetitions AS (
    SELECT
        campaign_id, policy, repetition,
        count(*) AS cases,
        count(*) - count(difference) AS unmeasured,
        count(*) FILTER (is_improvement) AS im,
        count(*) FILTER (is_non_worsening) AS nw,
        avg(difference) AS pd,
        avg(score - default_score) AS gain,
        sum(seconds) AS cpu_seconds
    FROM paper_outcomes
    GROUP BY campaign_id, policy, repetition
),
lines AS (
    SELECT
        campaign_id, policy, repetition::TEXT AS line, repetition,
        cases, unmeasured, im, nw, pd, gain, cpu_seconds
    FROM repetitions
    UNION ALL
    SELECT
        campaign_id, policy, 'sum', NULL, sum(cases), sum(unmeasured),
        sum(im), sum(nw), sum(pd), sum(gain), sum(cpu_seconds)
    FROM repetitions GROUP BY campaign_id, policy
    UNION ALL
    SELECT
        campaign_id, policy, 'mean', NULL, NULL, NULL,
        avg(im / cases), avg(nw / cases), avg(pd), avg(gain), avg(cpu_seconds)
    FROM repetitions GROUP BY campaign_id, policy
    UNION ALL
    SELECT
        campaign_id, policy, 'stdev', NULL, NULL, NULL,
        stddev_pop(im / cases), stddev_pop(nw / cases), stddev_pop(pd), stddev_pop(gain),
        stddev_pop(cpu_seconds)
    FROM repetitions GROUP BY campaign_id, policy
)
SELECT
    campaign_id, policy, line, repetition, cases::BIGINT AS cases,
    unmeasured::BIGINT AS unmeasured, im, nw, pd, gain, cpu_seconds
FROM lines
ORDER BY campaign_id, repetition, list_position(['sum', 'mean', 'stdev'], line), policy;
COMMENT ON VIEW table_1 IS
'One row per reproduction, policy and line of the paper''s Table 1: a repetition, sum, mean or stdev. An unmeasured case is neither an improvement (im) nor a non-worsening (nw).';
