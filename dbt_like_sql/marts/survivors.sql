-- One row for each wrong fix that a task revision pays in full. It shows what the task's tests leave unchecked.
-- not_null: task_id, content_hash, operator, path
SELECT repo, pipeline, task_id, content_hash, strength, unnest(survivors, recursive := true)
FROM tasks
