-- One row for each task revision, with its source, options, environment and verifier, and the gate's latest finding.
-- unique: content_hash
-- not_null: repo, pipeline, task_id, content_hash, status
WITH verdicts AS (
    SELECT
        content_hash,
        arg_max(passed, decided_at) AS passed,
        bool_or(passed) AS ever_passed,
        arg_max_null(reason, decided_at) AS reason,
        arg_max(sandbox, decided_at) AS sandbox,
        arg_max(nop_reward, decided_at) AS baseline_reward,
        max(decided_at) AS decided_at
    FROM stg_verdicts
    GROUP BY content_hash
),

oracle_runs AS (
    SELECT content_hash, bool_and(command_resolved) AS always_clean
    FROM raw.trials
    WHERE agent = 'oracle' AND command_resolved IS NOT NULL
    GROUP BY content_hash
)

SELECT
    revisions.*,
    CASE
        WHEN passed THEN 'verified' WHEN ever_passed THEN 'withdrawn' WHEN NOT passed THEN 'rejected' ELSE 'unverified'
    END AS status,
    reason AS status_reason,
    sandbox,
    decided_at,
    baseline_reward,
    coalesce(always_clean AND p2p_count > 0, false) AS is_strict,
    built_at = max(built_at) OVER (PARTITION BY task_id) AS is_latest
FROM raw.task_revisions AS revisions
LEFT JOIN verdicts USING (content_hash)
LEFT JOIN oracle_runs USING (content_hash)
