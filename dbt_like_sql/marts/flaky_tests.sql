-- One row for each test of a task that both passed and failed on the same code in the same environment.
-- unique: repo, pipeline, task_id, environment_version, code, test
-- check passed_and_failed: passes > 0 AND failures > 0
WITH runs AS NOT MATERIALIZED (
    SELECT * FROM stg_test_runs WHERE code IS NOT NULL
),

totals AS (
    SELECT task_id, environment_version, code, count(*) AS runs FROM runs GROUP BY ALL
),

failures AS (
    SELECT repo, pipeline, task_id, environment_version, code, test, count(*) AS failures
    FROM (SELECT * EXCLUDE (passed, not_passed), unnest(not_passed, recursive := true) FROM runs)
    WHERE outcome IN ('failed', 'error', 'timeout')
    GROUP BY ALL
),

-- Few tests get this far, which spares unnesting the long lists of passes.
suspects AS (
    SELECT failures.* FROM failures JOIN totals USING (task_id, environment_version, code) WHERE failures < runs
)

SELECT suspects.*, count(*) AS passes, failures / (failures + count(*)) AS failure_rate
FROM suspects
JOIN stg_test_runs AS runs USING (task_id, environment_version, code)
WHERE list_contains(runs.passed, suspects.test)
GROUP BY suspects.repo, suspects.pipeline, task_id, environment_version, code, test, failures
