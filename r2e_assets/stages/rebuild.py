"""Says how to make a partition's tasks again."""

import shlex
from pathlib import Path

from r2e_assets.core.home import Home
from r2e_assets.core.records import Settings
from r2e_assets.stages.partition import stored_plans

_SHAPING = {"ref", "network", "override", "llm", "llm_endpoint"}  # the settings that decide what a task holds


def how_to_rebuild(home: Home, repo: str, pipeline: str, folder: Path) -> str:
    """Repeats the partition's last settings, if it has run in this home."""
    plans = (plan for plan in stored_plans(home) if (plan.source.name, plan.pipeline) == (repo, pipeline))
    source, settings = next(((plan.source.location, plan.settings) for plan in plans), (repo, Settings()))
    words = ["r2e", "generate", "--repo", source, "--pipeline", pipeline, "--out", str(folder)]
    for name, value in settings.options.items():
        words += [] if value is None else ["--pipeline-opt", f"{name}={value}"]
    for name, value in settings.model_dump(include=_SHAPING, exclude_defaults=True).items():
        words += [f"--{name.replace('_', '-')}", value]
    return f"To rebuild the withdrawn tasks: {shlex.join(words)}"
