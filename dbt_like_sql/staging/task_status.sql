-- One row for each task revision, with what the ledger's entries come to. Every other account of status follows this.
-- unique: content_hash
-- not_null: status
WITH verdicts AS (
    SELECT
        content_hash,
        task_id,
        arg_max(passed, decided_at) AS passed,
        bool_or(NOT passed) AS ever_failed,
        max(decided_at) FILTER (passed) AS passed_at,
        arg_max_null(reason, decided_at) AS reason,
        arg_max_null(log, decided_at) AS log,
        arg_max(checks, decided_at) AS checks,
        arg_max(sandbox, decided_at) AS sandbox,
        arg_max(oracle_reward, decided_at) AS oracle_reward,
        arg_max(nop_reward, decided_at) AS nop_reward,
        max(decided_at) AS decided_at
    FROM stg_verdicts
    GROUP BY content_hash, task_id
),

-- A revision is withdrawn by the first verdict that it fails after its last pass, or after it was in a dataset.
withdrawals AS (
    SELECT failed.content_hash, failed.task_id, min(failed.decided_at) AS withdrawn_at, any_value(verdicts.reason) AS reason
    FROM stg_verdicts AS failed
    JOIN verdicts USING (content_hash)
    WHERE NOT failed.passed AND coalesce(failed.decided_at > passed_at, failed.origin <> 'gate')
    GROUP BY failed.content_hash, failed.task_id
),

-- These hold for a task, whichever revision they were recorded with.
events AS (
    SELECT
        task_id,
        max(recorded_at) FILTER (event = 'rejected') AS rejected_at,
        arg_max(reason, recorded_at) FILTER (event = 'rejected') AS rejected_for,
        coalesce(max(recorded_at) FILTER (event = 'cleared'), '-infinity') AS cleared_at,
        max(recorded_at) FILTER (event = 'dropped') AS dropped_at,
        arg_max(reason, recorded_at) FILTER (event = 'dropped') AS dropped_for,
        coalesce(max(recorded_at) FILTER (event = 'published'), '-infinity') AS published_at
    FROM raw.ledger
    GROUP BY task_id
),

-- A withdrawal bars the task's other revisions too, unless its cause is one that a new revision can be free of.
bars AS (
    SELECT task_id, arg_max(reason, withdrawn_at) AS barred_for
    FROM withdrawals
    JOIN events USING (task_id)
    WHERE reason NOT IN ('unstable_tests', 'pays_a_cheat', 'answer_in_image', 'misclassified_files')
        AND withdrawn_at > cleared_at
    GROUP BY task_id
),

joined AS (
    SELECT
        repo, pipeline, revisions.task_id, revisions.content_hash,
        verdicts.* EXCLUDE (content_hash, task_id),
        events.* EXCLUDE (task_id),
        withdrawn_at, barred_for,
        coalesce(rejected_at > cleared_at, false) AS is_rejected
    FROM raw.task_revisions AS revisions
    LEFT JOIN verdicts ON verdicts.content_hash = revisions.content_hash
    LEFT JOIN withdrawals ON withdrawals.content_hash = revisions.content_hash
    LEFT JOIN events ON events.task_id = revisions.task_id
    LEFT JOIN bars ON bars.task_id = revisions.task_id
)

SELECT
    repo, pipeline, task_id, content_hash,
    CASE
        WHEN is_rejected THEN 'rejected'
        WHEN withdrawn_at IS NOT NULL OR barred_for IS NOT NULL THEN 'withdrawn'
        WHEN NOT passed THEN 'rejected'
        WHEN passed IS NULL THEN 'unverified'
        WHEN dropped_at > published_at THEN 'removed'
        ELSE 'verified'
    END AS status,
    CASE
        WHEN is_rejected THEN rejected_for WHEN status = 'removed' THEN dropped_for ELSE coalesce(reason, barred_for)
    END AS status_reason,
    is_rejected,
    is_rejected OR barred_for IS NOT NULL AS is_barred,
    coalesce(bool_or(ever_failed) OVER (PARTITION BY task_id), false) OR rejected_at IS NOT NULL AS was_ever_out,
    checks, sandbox, oracle_reward, nop_reward, log, decided_at
FROM joined
