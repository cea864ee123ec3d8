-- The tokens and money that building each task, or trying to, spent on models.
-- unique: repo, pipeline, task_id, model
SELECT
    repo, pipeline, task_id, model,
    count(*) AS calls, sum(input_tokens) AS input_tokens, sum(output_tokens) AS output_tokens, sum(cost_usd) AS cost_usd
FROM raw.model_calls
GROUP BY repo, pipeline, task_id, model
