-- One row for each run of a task's tests. `code` says whether it ran the base, the gold patch or something else.
-- unique: test_run_id
SELECT
    *,
    CASE WHEN phase IN ('before', 'nop') THEN 'base' WHEN phase IN ('after', 'oracle') THEN 'gold' END AS code
FROM raw.test_runs
