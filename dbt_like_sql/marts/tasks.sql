-- One row for each task revision, with its source, options, environment and verifier, and its status in the ledger.
-- unique: content_hash
-- not_null: repo, pipeline, task_id, content_hash, status
WITH oracle_runs AS (
    SELECT content_hash, bool_and(command_resolved) AS always_clean
    FROM raw.trials
    WHERE agent = 'oracle' AND command_resolved IS NOT NULL
    GROUP BY content_hash
),

placed AS (
    SELECT content_hash, max(placed_at) AS placed_at FROM placements GROUP BY content_hash
)

SELECT
    revisions.*,
    status,
    status_reason,
    sandbox,
    decided_at,
    nop_reward AS baseline_reward,
    coalesce(always_clean AND p2p_count > 0, false) AS is_strict,
    -- A rerun with earlier options publishes an earlier revision again.
    row_number() OVER (PARTITION BY revisions.task_id ORDER BY greatest(built_at, placed_at) DESC) = 1 AS is_latest,
    placed_at IS NOT NULL AND status IN ('verified', 'removed') AS is_published,
    checks
FROM raw.task_revisions AS revisions
JOIN task_status USING (content_hash)
LEFT JOIN oracle_runs USING (content_hash)
LEFT JOIN placed USING (content_hash)
