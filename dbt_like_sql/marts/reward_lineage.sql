-- One row for each trial of a known task: its reward, and the PR or commit, options and versions behind it.
-- unique: trial_id
SELECT
    trials.repo, trials.pipeline, trial_id, trials.task_id, agent, model, reward, resolved, error, started_at,
    title, url, item, head_commit, base_commit, content_hash, status AS task_status, options, instruction_source,
    environment_version, verifier_version, trials.sandbox, tasks.run_id AS built_by_run
FROM trials
JOIN tasks USING (content_hash)
