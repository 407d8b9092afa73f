CREATE SEQUENCE saved_setup_ids;
CREATE TABLE saved_setups (
    saved_setup_id BIGINT NOT NULL DEFAULT nextval('saved_setup_ids'),
    family TEXT NOT NULL,
    setup_id BIGINT NOT NULL,
    space_id BIGINT NOT NULL,
    objective TEXT NOT NULL,
    options JSON NOT NULL,  -- what the user asked for, with the contents of their files
    prototypes JSON NOT NULL,  -- structural features that stand for the family's instances
    saved_at TIMESTAMP NOT NULL
);
COMMENT ON TABLE saved_setups IS
'One row each time tune, collect or a promotion set the options that the family remembers.';

-- A solution that was stored before this migration was not checked with its integers rounded.
-- Rounding moves an integer by at most 2e-5, so that matters only beside large coefficients.
ALTER TABLE observations ADD COLUMN is_solution_trusted BOOLEAN;
UPDATE observations SET is_solution_trusted = true
WHERE sense IS NOT NULL AND instance_id IN (
    SELECT instance_id FROM feature_vectors
    WHERE source = 'computed' AND vector['log_coefficient_max'] < 3
);

ALTER TABLE recommendations ADD COLUMN given_features MAP(TEXT, DOUBLE);

CREATE TABLE replaced_features (
    instance_id BIGINT NOT NULL,
    feature TEXT NOT NULL,
    value DOUBLE,
    replaced_at TIMESTAMP NOT NULL
);
COMMENT ON TABLE replaced_features IS
'One row per value of a user feature that a later value replaced; query `feature_history`.';

COMMENT ON TABLE withdrawals IS
'One row per configuration that is excluded from a family''s recommendations, for a wrong answer where the baseline gave none.';
