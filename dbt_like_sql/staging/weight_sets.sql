-- The weights that reweighted_rewards tries. To try others, put a file of this name in R2E_HOME/models.
-- unique: weight_set
SELECT weight_set, COLUMNS('^w_')::DOUBLE
FROM (
    VALUES
    ('default', 0, 0.08, 0.12, 0.20, 0.10, 0.50),
    ('no_judge', 0, 0.08, 0.12, 0.20, 0.10, 0),
    ('judge_heavy', 0, 0.04, 0.06, 0.10, 0.05, 0.75),
    ('similarity_heavy', 0, 0.05, 0.10, 0.15, 0.40, 0.30)
) AS sets (weight_set, w_format, w_size, w_file, w_region, w_sim, w_judge)
