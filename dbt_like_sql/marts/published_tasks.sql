-- One row for each task that a dataset folder lists now. A folder inside R2E_HOME is named by its path from there.
-- unique: dataset, task_id
SELECT placements.*
FROM placements
JOIN task_status USING (content_hash)
WHERE status IN ('verified', 'removed')
