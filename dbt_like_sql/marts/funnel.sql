-- What each stage of a partition's latest run kept, skipped and failed on, and why.
-- unique: repo, pipeline, stage, status, reason
SELECT repo, pipeline, position, stage, status, reason, count(*) AS items, min(item) AS example
FROM stg_stage_items
GROUP BY repo, pipeline, position, stage, status, reason
ORDER BY repo, pipeline, position, status, items DESC
