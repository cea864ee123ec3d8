-- What each diff reward would be under each of weight_sets, by the verifier's own rules: the size cap holds, and the
-- judge's weight is shared out unless the judge was asked.
-- check reward_in_range: reweighted_reward BETWEEN 0 AND 1
SELECT
    repo, pipeline, trial_id, task_id, agent, model, reward, weight_set,
    least(
        CASE WHEN size_sanity < 0.10 THEN 0.40 ELSE 1 END::DOUBLE,
        (
            w_format * format_valid + w_size * size_sanity + w_file * file_targeting + w_region * region_overlap
            + w_sim * similarity + w_judge * coalesce(llm_judge, 0)
        ) / (w_format + w_size + w_file + w_region + w_sim + w_judge * was_asked)
    ) AS reweighted_reward
FROM (
    SELECT *, (judge_status IN ('ok', 'network', 'parse', 'missing_score'))::INT AS was_asked
    FROM trials
    WHERE size_sanity IS NOT NULL AND reward IS NOT NULL
)
CROSS JOIN weight_sets
