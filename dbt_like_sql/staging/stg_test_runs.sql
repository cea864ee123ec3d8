-- One row for each run of a task's tests. `code` says whether it ran the base, the gold patch or an agent's patch,
-- which it names by its hash.
-- unique: test_run_id
SELECT
    *,
    CASE
        WHEN patch_hash = sha256('') THEN 'base'
        WHEN patch_hash IS NOT NULL THEN patch_hash
        WHEN phase IN ('before', 'nop') THEN 'base'
        WHEN phase IN ('after', 'oracle') THEN 'gold'
    END AS code
FROM raw.test_runs
