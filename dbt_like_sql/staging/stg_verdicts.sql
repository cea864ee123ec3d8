-- One row for each time the oracle gate judged a task revision, at generation or at re-verification.
-- unique: verdict_id
-- check passing_means_one_and_zero: NOT passed OR (oracle_reward = 1 AND nop_reward = 0)
SELECT * REPLACE (nullif(reason, '') AS reason, nullif(log, '') AS log)
FROM raw.verdicts
