-- One row for each trial with a diff reward: its components, and the reward calibrated against the task's no-op baseline.
-- unique: trial_id
-- check calibrated_at_most_one: calibrated_reward <= 1
WITH baselines AS (
    SELECT content_hash, arg_max(nop_reward, decided_at) AS baseline_reward FROM stg_verdicts GROUP BY content_hash
)

SELECT
    repo, pipeline, trial_id, task_id, agent, model, reward, baseline_reward,
    (reward - baseline_reward) / nullif(1 - baseline_reward, 0) AS calibrated_reward,
    format_valid, size_sanity, file_targeting, region_overlap, similarity, llm_judge, judge_status
FROM trials
LEFT JOIN baselines USING (content_hash)
WHERE size_sanity IS NOT NULL AND reward IS NOT NULL
