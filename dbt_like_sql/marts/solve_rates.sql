-- How often each model solves each task revision. One that is neither always nor never solved gives a learning signal.
-- unique: repo, pipeline, task_id, content_hash, agent, model
-- check rate_in_range: solve_rate BETWEEN 0 AND 1
SELECT
    repo, pipeline, task_id, content_hash, agent, model,
    count(*) AS trials,
    avg((reward >= 1)::INT) AS solve_rate,
    avg(reward) AS mean_reward,
    solve_rate > 0 AND solve_rate < 1 AS is_informative
FROM trials
WHERE reward IS NOT NULL AND agent NOT IN ('oracle', 'nop')
GROUP BY repo, pipeline, task_id, content_hash, agent, model
