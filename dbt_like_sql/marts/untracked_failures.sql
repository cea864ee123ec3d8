-- The tests behind the gap in resolution_rates: they failed, outside F2P and P2P, in trials that were resolved.
-- unique: repo, pipeline, test
WITH failures AS (
    SELECT repo, pipeline, test, count(*) AS trials, count(DISTINCT task_id) AS tasks
    FROM (SELECT repo, pipeline, task_id, unnest(untracked_failed) AS test FROM trials WHERE resolved AND NOT command_resolved)
    GROUP BY ALL
)

SELECT failures.*, flaky.test IS NOT NULL AS is_flaky
FROM failures
LEFT JOIN (SELECT DISTINCT repo, pipeline, test FROM flaky_tests) AS flaky USING (repo, pipeline, test)
