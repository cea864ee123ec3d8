-- One row for each test of a task that both passed and failed on the same code in the same environment.
-- unique: repo, pipeline, task_id, environment_version, code, test
-- check passed_and_failed: passes > 0 AND failures > 0
WITH codes AS (
    SELECT repo, pipeline, task_id, environment_version, code, count(*) AS runs, flatten(list(not_passed)) AS not_passed
    FROM stg_test_runs
    WHERE code IS NOT NULL
    GROUP BY ALL
),

-- Few tests get this far, which spares unnesting the long lists of passes.
suspects AS (
    SELECT repo, pipeline, task_id, environment_version, code, test, count(*) AS failures
    FROM (SELECT * EXCLUDE (not_passed), unnest(not_passed, recursive := true) FROM codes)
    WHERE outcome IN ('failed', 'error', 'timeout')
    GROUP BY repo, pipeline, task_id, environment_version, code, test, runs
    HAVING count(*) < runs
)

SELECT suspects.*, count(*) AS passes, failures / (failures + count(*)) AS failure_rate
FROM suspects
JOIN stg_test_runs AS runs USING (task_id, environment_version, code)
WHERE list_contains(runs.passed, suspects.test)
GROUP BY suspects.repo, suspects.pipeline, task_id, environment_version, code, test, failures
