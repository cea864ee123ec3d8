-- One row for each task that a dataset folder holds. A task that is withdrawn or rejected is there, but out of sight.
-- unique: dataset, task_id
SELECT
    repo, pipeline, dataset, task_id, arg_max(content_hash, recorded_at) AS content_hash, max(recorded_at) AS placed_at
FROM raw.ledger
WHERE event IN ('published', 'dropped', 'unlisted')
GROUP BY repo, pipeline, dataset, task_id
HAVING arg_max(event, recorded_at) = 'published'
