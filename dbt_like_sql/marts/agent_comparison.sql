-- Two agents, or two models, on just the task revisions that both have tried. Each pair is there in both orders. Every
-- task weighs the same, and `standard_error` is that of the paired `difference` over tasks.
-- unique: repo, pipeline, agent_a, model_a, agent_b, model_b
-- check outcomes_add_up: a_better + b_better <= tasks
SELECT
    a.repo, a.pipeline, a.agent AS agent_a, a.model AS model_a, b.agent AS agent_b, b.model AS model_b,
    count(*) AS tasks,
    avg(a.solve_rate) AS solve_rate_a,
    avg(b.solve_rate) AS solve_rate_b,
    avg(a.solve_rate - b.solve_rate) AS difference,
    stddev_samp(a.solve_rate - b.solve_rate) / sqrt(count(*)) AS standard_error,
    count_if(a.solve_rate > b.solve_rate) AS a_better,
    count_if(a.solve_rate < b.solve_rate) AS b_better,
    avg(a.mean_reward) AS mean_reward_a,
    avg(b.mean_reward) AS mean_reward_b
FROM solve_rates AS a
JOIN solve_rates AS b USING (content_hash)
WHERE a.agent <> b.agent OR a.model IS DISTINCT FROM b.model
GROUP BY a.repo, a.pipeline, a.agent, a.model, b.agent, b.model
