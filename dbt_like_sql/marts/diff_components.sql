-- Each diff component's spread, and its correlation with the others and with the reward. Oracle and no-op trials are
-- left out. A component that hardly varies, or that follows another closely, adds little signal.
-- unique: repo, pipeline, component
WITH scored AS (
    SELECT repo, pipeline, reward, format_valid, size_sanity, file_targeting, region_overlap, similarity, llm_judge
    FROM trials
    WHERE size_sanity IS NOT NULL AND agent NOT IN ('oracle', 'nop')
),

-- One pass over the trials; the columns become rows only afterwards.
wide AS (
    SELECT
        repo, pipeline,
        {
            'trials': count(COLUMNS(* EXCLUDE (repo, pipeline, reward))),
            'mean': avg(COLUMNS(* EXCLUDE (repo, pipeline, reward))),
            'stddev': stddev_pop(COLUMNS(* EXCLUDE (repo, pipeline, reward))),
            'corr_reward': corr(COLUMNS(* EXCLUDE (repo, pipeline, reward)), reward),
            'corr_format_valid': corr(COLUMNS(* EXCLUDE (repo, pipeline, reward)), format_valid),
            'corr_size_sanity': corr(COLUMNS(* EXCLUDE (repo, pipeline, reward)), size_sanity),
            'corr_file_targeting': corr(COLUMNS(* EXCLUDE (repo, pipeline, reward)), file_targeting),
            'corr_region_overlap': corr(COLUMNS(* EXCLUDE (repo, pipeline, reward)), region_overlap),
            'corr_similarity': corr(COLUMNS(* EXCLUDE (repo, pipeline, reward)), similarity),
            'corr_llm_judge': corr(COLUMNS(* EXCLUDE (repo, pipeline, reward)), llm_judge)
        }
    FROM scored
    GROUP BY repo, pipeline
)

SELECT repo, pipeline, component, unnest(figures)
FROM (UNPIVOT wide ON COLUMNS(* EXCLUDE (repo, pipeline)) INTO NAME component VALUE figures)
