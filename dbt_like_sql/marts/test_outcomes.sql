-- One row for each test in each run, validation runs included. For a trial, `test_run_id` is its `trial_id`.
SELECT repo, pipeline, test_run_id, task_id, phase, started_at, unnest(passed) AS test, 'passed' AS outcome
FROM stg_test_runs
UNION ALL
SELECT repo, pipeline, test_run_id, task_id, phase, started_at, unnest(not_passed, recursive := true)
FROM stg_test_runs
