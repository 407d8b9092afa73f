CREATE OR REPLACE VIEW orphans AS
SELECT 'observations' AS source, 'instances' AS target, instance_id AS id
FROM observations ANTI JOIN instances USING (instance_id)
UNION SELECT 'observations', 'configurations', configuration_id
FROM observations ANTI JOIN configurations USING (configuration_id)
UNION SELECT 'observations', 'setups', setup_id
FROM observations ANTI JOIN setups USING (setup_id)
UNION SELECT 'observations', 'campaigns', campaign_id
FROM observations ANTI JOIN campaigns USING (campaign_id) WHERE campaign_id IS NOT NULL
UNION SELECT 'recommendations', 'instances', instance_id
FROM recommendations ANTI JOIN instances USING (instance_id)
UNION SELECT 'recommendations', 'configurations', configuration_id
FROM recommendations ANTI JOIN configurations USING (configuration_id)
UNION SELECT 'picks', 'configurations', configuration_id
FROM picks ANTI JOIN configurations USING (configuration_id)
UNION SELECT 'model_versions', 'spaces', space_id
FROM model_versions ANTI JOIN spaces USING (space_id);
COMMENT ON VIEW orphans IS 'One row per reference to a row that is missing. It should be empty.';
