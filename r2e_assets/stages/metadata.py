"""The [metadata] table of a task."""

from importlib.metadata import version
from typing import Any

from r2e_assets.core.home import FORMAT
from r2e_assets.core.records import Plan, RewardKind
from r2e_assets.core.stage_records import Described, Proof, SourceItem, TestedProof
from r2e_assets.tasks.write import Draft, verifier_version
from verifier.diff_reward import score
from verifier.patch import Patch
from verifier.paths import is_docs

VERSION = version("r2e")
_DIFFICULTIES = ((5, "trivial"), (20, "small"), (80, "medium"))  # by the most changed lines
_REWARD_KINDS = {
    "diff": ["diff_similarity"],
    "graded": ["test_execution", "diff_similarity"],
    "binary": ["test_execution"],
}


def metadata(plan: Plan, reward: RewardKind, described: Described[Any, Any], draft: Draft) -> dict[str, Any]:
    item, proof = described.item, described.proof
    calibration = _calibration(proof)
    return {
        "difficulty": calibration["difficulty"],
        "category": "software-engineering",
        "keywords": ["r2e", plan.pipeline],
        "repo2env": {
            "content_hash": "",
            "format": FORMAT,
            "spec_version": "0.2.0",
            "pipeline": plan.pipeline,
            "pipeline_version": VERSION,
            "repo": plan.source.name,
            "ref": item.base,
            **({"reference": item.url} if item.url else {}),
            "source_access": "public" if plan.public else "private",
            "license": plan.license,
            "built_at": item.date.isoformat(),  # the source's date: the clock would make equal tasks differ
            "reward_kinds": _REWARD_KINDS[reward],
            "head": item.head,
            "network": plan.settings.network,
            "instruction_source": described.instruction.source,
            "environment_version": draft.environment.dependencies_key[:12],
            "verifier_version": verifier_version(draft.tests),
            "reward_calibration": calibration,
            plan.pipeline: {**item.facts, **proof.facts, **_test_facts(item, proof)},
        },
    }


def _calibration(proof: Proof) -> dict[str, Any]:
    gold = Patch(proof.change.gold)
    lines = len(gold.changed)
    difficulty = next((name for most, name in _DIFFICULTIES if lines <= most), "large")
    if not isinstance(proof, TestedProof):
        baseline = score(proof.change.gold, b"")["final_reward"]
        return {"baseline_reward": baseline, "loc_changed": lines, "difficulty": difficulty}
    tests = proof.tests
    return {
        "baseline_reward": 0.0,  # the gate's no-op trial must confirm it
        "loc_changed": lines,
        "difficulty": "small" if difficulty == "trivial" and len(tests.fail_to_pass) > 1 else difficulty,
        "f2p_count": len(tests.fail_to_pass),
        "p2p_count": len(tests.guards),
        "source_files": sum(not is_docs(file.path.decode()) for file in gold.files),
        **({"strength": proof.strength.value, "variants": proof.strength.variants} if proof.strength else {}),
    }


def _test_facts(item: SourceItem, proof: Proof) -> dict[str, Any]:
    if not isinstance(proof, TestedProof):
        return {}
    return {
        "base_commit": item.base,
        "commit_sha": item.head,
        "fail_to_pass": proof.tests.fail_to_pass,
        **({} if proof.tests.suite else {"pass_to_pass": proof.tests.pass_to_pass}),
        "unstable_tests": proof.unstable,
        "decoys": len(proof.tests.decoys),
        **({"survivors": [each.model_dump() for each in proof.strength.survivors]} if proof.strength else {}),
        "validation_status": "verified",
    }
