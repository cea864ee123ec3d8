"""Every task asset is partitioned by repository × pipeline."""

import dagster as dg

from r2e_assets.pipelines import PIPELINES

REPOS = "repos"
PARTITIONS = dg.MultiPartitionsDefinition(
    {"repo": dg.DynamicPartitionsDefinition(name=REPOS), "pipeline": dg.StaticPartitionsDefinition(list(PIPELINES))}
)


def partition_key(repo: str, pipeline: str) -> dg.MultiPartitionKey:
    return dg.MultiPartitionKey({"repo": repo, "pipeline": pipeline})
