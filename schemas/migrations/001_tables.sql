-- There are no foreign keys: in DuckDB they would rule out most later migrations.
-- The view `orphans` does their job.

CREATE TABLE schema_versions (
    version INTEGER NOT NULL,
    applied_at TIMESTAMP NOT NULL
);
COMMENT ON TABLE schema_versions IS 'One row per migration applied to this file.';

CREATE TABLE journal_entries (name TEXT NOT NULL);
COMMENT ON TABLE journal_entries IS
'One row per journal file of the latest write, so that a file that outlives a crash is not stored twice.';

CREATE TABLE families (
    family TEXT PRIMARY KEY,
    folder TEXT,  -- relative to the workspace
    setup_id BIGINT,
    space_id BIGINT,
    -- Null unless the user chose them.
    objective TEXT,
    time_limit_seconds DOUBLE,
    sources JSON  -- their space, baseline, fixed settings, gap and threads
);
COMMENT ON TABLE families IS 'One row per family, with the setup, space and objective it remembers.';

CREATE TABLE instances (
    instance_id BIGINT NOT NULL,
    family TEXT NOT NULL,
    name TEXT NOT NULL,
    origin TEXT NOT NULL CHECK (origin IN ('added', 'imported', 'seen')),
    group_name TEXT,
    added_at TIMESTAMP NOT NULL,
    PRIMARY KEY (family, instance_id)
);
COMMENT ON TABLE instances IS
'One row per instance in a family. Those only seen by recommend or solve are not tuned on.';

CREATE TABLE feature_vectors (
    instance_id BIGINT NOT NULL,
    source TEXT NOT NULL CHECK (source IN ('computed', 'user')),
    vector MAP(TEXT, DOUBLE) NOT NULL,
    PRIMARY KEY (instance_id, source)
);
COMMENT ON TABLE feature_vectors IS 'One row per instance and source of features.';

CREATE TABLE setups (
    setup_id BIGINT PRIMARY KEY,
    solver TEXT NOT NULL,
    solver_version TEXT NOT NULL,
    machine TEXT NOT NULL,
    time_limit_seconds DOUBLE NOT NULL,
    stopping_gap DOUBLE NOT NULL,
    threads INTEGER NOT NULL,
    fixed JSON NOT NULL
);
COMMENT ON TABLE setups IS 'One row per set of conditions that runs must share to be compared.';

CREATE TABLE spaces (
    space_id BIGINT PRIMARY KEY,
    definition JSON NOT NULL
);
COMMENT ON TABLE spaces IS 'One row per compiled space.';

CREATE TABLE configurations (
    configuration_id BIGINT PRIMARY KEY,
    solver TEXT NOT NULL,
    name TEXT NOT NULL,
    parameters JSON NOT NULL,
    is_default BOOLEAN NOT NULL
);
COMMENT ON TABLE configurations IS
'One row per configuration. Its parameters are the native settings that differ from the default.';

CREATE TABLE points (
    space_id BIGINT NOT NULL,
    configuration_id BIGINT NOT NULL,
    choices JSON NOT NULL,
    PRIMARY KEY (space_id, configuration_id)
);
COMMENT ON TABLE points IS
'One row per space and configuration, with the parameters of the space that are off their default.';

CREATE TABLE campaigns (
    campaign_id BIGINT PRIMARY KEY,
    family TEXT NOT NULL,
    kind TEXT NOT NULL,
    setup_id BIGINT NOT NULL,
    space_id BIGINT,
    objective TEXT NOT NULL,
    seed BIGINT,
    budget_seconds DOUBLE,
    options JSON,
    started_at TIMESTAMP NOT NULL,
    finished_at TIMESTAMP  -- null while it runs, and after a kill
);
COMMENT ON TABLE campaigns IS 'One row per tune, collect, import, evaluate or reproduce.';

CREATE SEQUENCE run_ids;
CREATE TABLE observations (
    run_id BIGINT NOT NULL DEFAULT nextval('run_ids'),
    campaign_id BIGINT,  -- null for `solve`
    setup_id BIGINT NOT NULL,
    instance_id BIGINT NOT NULL,
    configuration_id BIGINT NOT NULL,
    seed BIGINT NOT NULL,
    cap_seconds DOUBLE,
    reported_status TEXT NOT NULL,
    solver_status TEXT,
    seconds DOUBLE NOT NULL,
    read_seconds DOUBLE,
    cpu_seconds DOUBLE,
    peak_memory_mb DOUBLE,
    nodes BIGINT,
    sense TINYINT,  -- 1 minimises, -1 maximises
    primal_bound DOUBLE,
    dual_bound DOUBLE,
    violation TEXT,  -- what the solution breaks; null if it passed the check
    log_tail TEXT,
    curve STRUCT(seconds DOUBLE, primal DOUBLE, dual DOUBLE)[],
    profile STRUCT(component TEXT, seconds DOUBLE, successes BIGINT)[],
    -- Figures that an imported table gives in place of bounds and curves.
    imported_gap DOUBLE,
    imported_primal_integral DOUBLE,
    imported_primal_dual_integral DOUBLE,
    finished_at TIMESTAMP
);
COMMENT ON TABLE observations IS 'One row per run, as measured. Never changed; query `runs`.';

CREATE TABLE incumbents (
    campaign_id BIGINT NOT NULL,
    elapsed_seconds DOUBLE NOT NULL,
    configuration_id BIGINT NOT NULL,
    estimated_speedup DOUBLE NOT NULL  -- on training instances, so optimistic
);
COMMENT ON TABLE incumbents IS 'One row each time a search changed its mind about the best configuration.';

CREATE TABLE splits (
    instance_id BIGINT PRIMARY KEY,
    side TEXT NOT NULL CHECK (side IN ('train', 'validation', 'test')),
    cluster INTEGER
);
COMMENT ON TABLE splits IS 'One row per instance with a side, which it keeps in every family.';

CREATE TABLE folds (
    family TEXT NOT NULL,
    instance_id BIGINT NOT NULL,
    fold INTEGER NOT NULL,
    PRIMARY KEY (family, instance_id)
);
COMMENT ON TABLE folds IS 'One row per instance in a family, with its cross-validation fold.';

CREATE TABLE model_versions (
    model_id BIGINT PRIMARY KEY,
    family TEXT NOT NULL,
    version INTEGER NOT NULL,
    method TEXT NOT NULL,
    campaign_id BIGINT,  -- the `tune` that trained it
    setup_id BIGINT NOT NULL,
    space_id BIGINT NOT NULL,
    objective TEXT NOT NULL,
    seed BIGINT NOT NULL,
    last_run_id BIGINT NOT NULL,
    training_instances BIGINT[] NOT NULL,
    subset TEXT,  -- the condition given to `train --where`
    code_version TEXT NOT NULL,
    summary TEXT NOT NULL,
    metrics MAP(TEXT, DOUBLE) NOT NULL,
    body JSON NOT NULL,
    created_at TIMESTAMP NOT NULL
);
COMMENT ON TABLE model_versions IS 'One row per trained model, with the model itself; query `models`.';

CREATE SEQUENCE promotion_ids;
CREATE TABLE promotions (
    promotion_id BIGINT NOT NULL DEFAULT nextval('promotion_ids'),
    family TEXT NOT NULL,
    version INTEGER NOT NULL,
    reason TEXT NOT NULL,
    promoted_at TIMESTAMP NOT NULL
);
COMMENT ON TABLE promotions IS 'One row each time a version became champion.';

CREATE TABLE withdrawals (
    family TEXT NOT NULL,
    configuration_id BIGINT NOT NULL,
    PRIMARY KEY (family, configuration_id)
);
COMMENT ON TABLE withdrawals IS
'One row per configuration that gave a wrong answer in a family, and is no longer recommended there.';

CREATE TABLE picks (
    evaluation_id BIGINT NOT NULL,
    campaign_id BIGINT,
    family TEXT NOT NULL,
    setup_id BIGINT NOT NULL,
    objective TEXT NOT NULL,
    model_version INTEGER,  -- null in cross-validation, which fits one model per fold
    side TEXT NOT NULL CHECK (side IN ('validation', 'test', 'folds')),
    holds_out TEXT NOT NULL CHECK (holds_out IN ('instances', 'seeds')),
    policy TEXT NOT NULL,
    instance_id BIGINT NOT NULL,
    seed BIGINT NOT NULL,
    configuration_id BIGINT NOT NULL,
    created_at TIMESTAMP NOT NULL
);
COMMENT ON TABLE picks IS
'One row per evaluation, policy, instance and seed, with the configuration chosen; query `evaluations`.';

CREATE TABLE recommendations (
    recommendation_id BIGINT NOT NULL,
    campaign_id BIGINT,
    family TEXT NOT NULL,
    instance_id BIGINT NOT NULL,
    configuration_id BIGINT NOT NULL,
    model_version INTEGER,
    formulation TEXT NOT NULL,
    predicted DOUBLE,  -- a speed-up for the default method, else the formulation's objective
    r DOUBLE,
    status TEXT NOT NULL,
    seconds DOUBLE NOT NULL,
    novelty DOUBLE,  -- above 1, the instance is unlike the model's training instances
    reason TEXT,
    created_at TIMESTAMP NOT NULL
);
COMMENT ON TABLE recommendations IS 'One row per configuration chosen for an instance.';

CREATE TABLE mirrors (
    subject_id BIGINT PRIMARY KEY,  -- a campaign_id, a model_id, or the id of a family's daily use
    mlflow_run_id TEXT NOT NULL,
    state TEXT
);
COMMENT ON TABLE mirrors IS 'One row per MLflow run, with the state of the record that it shows.';
