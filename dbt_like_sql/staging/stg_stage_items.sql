-- One row for each item that a stage saw in a partition's latest run: kept, skipped with a reason, or an error.
-- unique: repo, pipeline, stage, item
-- not_null: repo, pipeline, stage, item, status
-- check drops_have_a_reason: status = 'kept' OR reason IS NOT NULL
SELECT * REPLACE (nullif(reason, '') AS reason, nullif(detail, '') AS detail, nullif(log, '') AS log)
FROM raw.stage_items
