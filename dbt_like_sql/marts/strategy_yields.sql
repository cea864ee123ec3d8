-- For repo_mutate and repo_reconstruct: how many candidates each strategy gave in the latest run, and how many passed.
-- unique: repo, pipeline, strategy
SELECT
    repo,
    pipeline,
    split_part(title, ': ', 1) AS strategy,
    count(*) FILTER (stage = 'raw_prs') AS candidates,
    count(*) FILTER (stage = 'oracle_trial_results' AND status = 'kept') AS verified,
    round(verified / candidates, 3) AS yield
FROM stg_stage_items
WHERE pipeline IN ('repo_mutate', 'repo_reconstruct') AND stage IN ('raw_prs', 'oracle_trial_results')
GROUP BY ALL
ORDER BY repo, pipeline, candidates DESC
