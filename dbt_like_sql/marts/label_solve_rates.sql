-- How often tasks are solved under each value of a label, such as a training step. Errors are in no rate.
-- unique: repo, pipeline, agent, model, label, value
-- check rate_in_range: solve_rate BETWEEN 0 AND 1
WITH labelled AS (
    SELECT repo, pipeline, agent, model, task_id, reward, unnest(map_entries(labels), recursive := true) FROM trials
)

SELECT
    repo, pipeline, agent, model, key AS label, value,
    count(DISTINCT task_id) AS tasks,
    count(reward) AS trials,
    count(*) - count(reward) AS errors,
    avg((reward >= 1)::INT) AS solve_rate,
    avg(reward) AS mean_reward
FROM labelled
GROUP BY repo, pipeline, agent, model, key, value
ORDER BY repo, pipeline, label, try_cast(value AS DOUBLE), value, agent, model
