CREATE TABLE paper_fits (
    fit_id BIGINT PRIMARY KEY,
    family TEXT NOT NULL,
    setup_id BIGINT NOT NULL,
    objective TEXT NOT NULL,
    method TEXT NOT NULL,
    seed BIGINT NOT NULL,
    last_run_id BIGINT NOT NULL,
    training_instances BIGINT[] NOT NULL
);
COMMENT ON TABLE paper_fits IS 'One row per training set of PaO or PaI.';

CREATE TABLE paper_samples (
    fit_id BIGINT NOT NULL,
    instance_id BIGINT NOT NULL,
    configuration_id BIGINT NOT NULL,
    cluster INTEGER NOT NULL,
    side TEXT NOT NULL CHECK (side IN ('train', 'validation', 'test'))
);
COMMENT ON TABLE paper_samples IS
'One row per training set, instance and configuration, with its k-means cluster and its side (step 7).';

CREATE TABLE paper_splits (
    campaign_id BIGINT NOT NULL,
    repetition INTEGER NOT NULL,
    instance_id BIGINT NOT NULL,
    is_out_of_sample BOOLEAN NOT NULL
);
COMMENT ON TABLE paper_splits IS 'One row per reproduction, repetition and instance (step 5).';

CREATE TABLE paper_scores (
    campaign_id BIGINT NOT NULL,
    repetition INTEGER NOT NULL,
    policy TEXT NOT NULL,
    recommendation_id BIGINT NOT NULL,
    -- Scores as they stood then, since every later run moves the ranks. Null if never measured.
    score DOUBLE,
    default_score DOUBLE
);
COMMENT ON TABLE paper_scores IS
'One row per reproduction, repetition, policy and out-of-sample instance (step 9d); query `paper_outcomes`.';
