"""The stored tables. Each is a folder of Parquet files, and a view in the `raw` schema."""

from dataclasses import dataclass

_TEXT, _INT, _REAL, _FLAG, _TIME, _LIST = "VARCHAR", "BIGINT", "DOUBLE", "BOOLEAN", "TIMESTAMP", "VARCHAR[]"

DIFF_COMPONENTS = ("format_valid", "size_sanity", "file_targeting", "region_overlap", "similarity", "llm_judge")
# The fields of reward-details.json that are kept under their own names.
DETAILS = {
    **dict.fromkeys(("resolved", "command_resolved", "eval_trustworthy"), _FLAG),
    **dict.fromkeys(("f2p_total", "f2p_passed", "p2p_total", "p2p_passed"), _INT),
    **dict.fromkeys(("f2p_rate", "p2p_rate"), _REAL),
    **dict.fromkeys(("regressions", "untracked_failed"), _LIST),
    **dict.fromkeys(("untracked_failed_count", "tests_parsed", "exit_code"), _INT),
    **dict.fromkeys(("parse_status", "runner", "judge_model", "judge_endpoint", "judge_status"), _TEXT),
    **dict.fromkeys(("patch_status", "void_reason"), _TEXT),
    "decoys_passed": _INT,
}


@dataclass(frozen=True)
class Table:
    name: str
    made_by: str  # the asset that it follows in the lineage graph
    key: str
    own_columns: dict[str, str]
    # The same row may be offered again at any time, so all stored keys are searched. Other keys are new each time.
    has_natural_key: bool = False

    @property
    def columns(self) -> dict[str, str]:
        return {"repo": _TEXT, "pipeline": _TEXT, **self.own_columns}


def _texts(*names: str) -> dict[str, str]:
    return dict.fromkeys(names, _TEXT)


STAGE_ITEMS = Table(
    "stage_items",
    "published_dataset",
    "item",
    {
        **_texts("stage", "item", "task_id", "title", "status", "reason", "detail", "log", "run_id"),
        **_texts("head_commit", "url", "instruction", "instruction_source"),
        "position": _INT,
        "stripped": "MAP(VARCHAR, BIGINT)",
    },
)
TASK_REVISIONS = Table(
    "task_revisions",
    "built_task_dirs",
    "content_hash",
    {
        **_texts("content_hash", "harbor_digest", "task_id", "item", "title", "url", "base_commit", "head_commit"),
        **_texts("difficulty", "instruction", "instruction_source", "network", "run_id"),
        **_texts("runtime", "environment_version", "verifier_version", "r2e_version"),
        **dict.fromkeys(("committed_at", "built_at"), _TIME),
        **dict.fromkeys(("loc_changed", "f2p_count", "p2p_count", "variants"), _INT),
        "strength": _REAL,
        "survivors": "STRUCT(operator VARCHAR, path VARCHAR, line BIGINT, diff VARCHAR)[]",
        "reward_kinds": _LIST,
        "options": "JSON",
        "unstable_tests": "MAP(VARCHAR, VARCHAR)",
    },
    has_natural_key=True,
)
LEDGER = Table(
    "ledger",
    "published_dataset",
    "entry_id",
    {
        **_texts("entry_id", "event", "task_id", "content_hash", "reason", "origin", "sandbox", "log", "dataset"),
        "checks": "STRUCT(name VARCHAR, passed BOOLEAN, value DOUBLE)[]",
        "recorded_at": _TIME,
    },
)
TRIALS = Table(
    "trials",
    "oracle_trial_results",
    "trial_id",
    {
        **_texts("trial_id", "task_id", "content_hash", "agent", "model", "origin", "run_id", "sandbox", "error"),
        **dict.fromkeys(("reward", "seconds", "cost_usd"), _REAL),
        **dict.fromkeys(("input_tokens", "output_tokens"), _INT),
        "started_at": _TIME,
        **DETAILS,
        **dict.fromkeys((*DIFF_COMPONENTS, *(f"weight_{name}" for name in DIFF_COMPONENTS)), _REAL),
        "details": "JSON",
        **_texts("patch", "patch_hash"),
        "labels": "MAP(VARCHAR, VARCHAR)",
    },
)
TEST_RUNS = Table(
    "test_runs",
    "filtered_candidates",
    "test_run_id",
    {
        **_texts("test_run_id", "task_id", "environment_version", "phase", "patch_hash"),
        "started_at": _TIME,
        "passed": _LIST,
        "not_passed": "STRUCT(test VARCHAR, outcome VARCHAR)[]",
    },
)
MODEL_CALLS = Table(
    "model_calls",
    "stripped_instructions",
    "call_id",
    {
        **_texts("call_id", "task_id", "purpose", "model", "status"),
        **dict.fromkeys(("input_tokens", "output_tokens"), _INT),
        "cost_usd": _REAL,
        "called_at": _TIME,
    },
)
FLAKY_MARKS = Table(
    "flaky_marks",
    "filtered_candidates",
    "test",
    {**_texts("test", "outcomes", "task_id"), "found_at": _TIME},
    has_natural_key=True,
)
TABLES = {
    table.name: table for table in (STAGE_ITEMS, TASK_REVISIONS, LEDGER, TRIALS, TEST_RUNS, MODEL_CALLS, FLAKY_MARKS)
}
