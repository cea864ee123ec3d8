-- How often each agent resolves tasks, how often with a clean test command too, and the gap. Errors are in neither rate.
-- unique: repo, pipeline, agent
-- check gap_is_not_negative: gap >= 0
SELECT
    repo, pipeline, agent,
    count(reward) AS trials,
    count(*) - count(reward) AS errors,
    avg(reward) AS mean_reward,
    avg(resolved::INT) AS resolved_rate,
    avg(command_resolved::INT) AS command_resolved_rate,
    resolved_rate - command_resolved_rate AS gap
FROM trials
GROUP BY repo, pipeline, agent
