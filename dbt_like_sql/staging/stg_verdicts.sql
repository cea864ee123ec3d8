-- One row for each time the gate judged a task revision, with its named checks. `origin` says who asked for it.
-- unique: verdict_id
-- check passing_means_one_and_zero: NOT passed OR (oracle_reward = 1 AND nop_reward = 0)
SELECT
    repo, pipeline, entry_id AS verdict_id, content_hash, task_id, origin, sandbox,
    nullif(reason, '') AS reason, nullif(log, '') AS log,
    [one.value FOR one IN checks IF one.name = 'oracle'][1] AS oracle_reward,
    [one.value FOR one IN checks IF one.name = 'nop'][1] AS nop_reward,
    list_bool_and([one.passed FOR one IN checks]) AS passed,
    recorded_at AS decided_at,
    checks
FROM raw.ledger
WHERE event = 'verdict'
