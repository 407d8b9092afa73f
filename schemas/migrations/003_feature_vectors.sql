-- With a primary key, DuckDB writes all vectors anew whenever one is added.
-- `merge_feature_vectors` keeps them unique instead.
CREATE TABLE keyless_vectors (
    instance_id BIGINT NOT NULL,
    source TEXT NOT NULL CHECK (source IN ('computed', 'user')),
    vector MAP(TEXT, DOUBLE) NOT NULL
);
INSERT INTO keyless_vectors FROM feature_vectors;
DROP TABLE feature_vectors;
ALTER TABLE keyless_vectors RENAME TO feature_vectors;
COMMENT ON TABLE feature_vectors IS 'One row per instance and source of features.';
