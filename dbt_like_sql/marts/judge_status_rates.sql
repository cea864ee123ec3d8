-- How often the diff reward's judge ended in each status.
-- unique: repo, pipeline, judge_status
SELECT repo, pipeline, judge_status, count(*) AS trials, count(*) / sum(count(*)) OVER (PARTITION BY repo, pipeline) AS rate
FROM trials
WHERE judge_status IS NOT NULL
GROUP BY repo, pipeline, judge_status
