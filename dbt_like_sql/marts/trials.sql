-- One row for each trial of any pipeline, with every field of its reward's details.
-- A trial that ended in an error has no reward, so it is never taken for a zero.
-- unique: trial_id
-- not_null: repo, pipeline, trial_id, task_id, agent
-- check reward_in_range: reward BETWEEN 0 AND 1
-- check reward_or_error: (reward IS NULL) <> (error IS NULL)
-- check command_resolved_implies_resolved: resolved OR NOT command_resolved
SELECT
    * REPLACE (CASE WHEN command_resolved THEN resolved ELSE command_resolved END AS command_resolved),
    reward IS NULL AS is_error
FROM raw.trials
