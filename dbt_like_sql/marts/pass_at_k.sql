-- The chance that an agent and model solve a task in at least one of k tries, as a mean over task revisions. It is the
-- unbiased estimate 1 - C(n - c, k) / C(n, k), from n trials of which c scored 1. A task counts for each k up to its n.
-- unique: repo, pipeline, agent, model, k
-- check rate_in_range: pass_at_k BETWEEN 0 AND 1
WITH counts AS (
    SELECT repo, pipeline, agent, model, trials AS n, round(trials * (1 - solve_rate)) AS failures FROM solve_rates
),

sizes AS (
    SELECT unnest([1, 2, 3, 4, 5, 8, 10, 16, 20, 32, 50, 64, 100, 128, 256]) AS k
)

SELECT
    repo, pipeline, agent, model, k,
    count(*) AS tasks,
    avg(
        CASE
            WHEN failures < k THEN 1
            WHEN failures = n THEN 0
            ELSE 1 - exp(lgamma(failures + 1) - lgamma(failures - k + 1) - lgamma(n + 1) + lgamma(n - k + 1))
        END
    ) AS pass_at_k
FROM counts
JOIN sizes ON k <= n
GROUP BY repo, pipeline, agent, model, k
