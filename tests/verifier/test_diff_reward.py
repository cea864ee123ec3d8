import base64
import difflib
import random

import pytest

from r2e_assets import rewards
from tests.support.cases import cases
from tests.support.repos import Repo
from verifier import VerifierFault
from verifier.diff_reward import score
from verifier.similarity import ratio


def hunk(*lines, path="app.py", start=12):
    old, new = (sum(line[0] in signs for line in lines) for signs in (" -", " +"))
    header = f"diff --git a/{path} b/{path}\n--- a/{path}\n+++ b/{path}\n@@ -{start},{old} +{start},{new} @@\n"
    return (header + "".join(f"{line}\n" for line in lines)).encode("utf-8", "surrogateescape")


FIX = hunk(" a", "-b = 1", "+b = 2", " c")


def reward(oracle, predicted, **env):
    return score(oracle, predicted, env=env)["final_reward"]


@cases("diff_reward")
def test_case(case):
    oracle, predicted = (
        case[side].encode() if side in case else base64.b64decode(case[f"{side}_b64"])
        for side in ("oracle", "predicted")
    )
    details = score(oracle, predicted)
    found = {**details["components"], "final_reward": details["final_reward"]}
    assert {name: found[name] for name in case["expected"]} == pytest.approx(case["expected"], abs=1e-6)


@pytest.mark.parametrize(
    "old, new",
    [("app.py.orig", "app.py"), ("old/app.py", "new/app.py"), ("./app.py", "./app.py"), ("i/app.py", "w/app.py")],
)
def test_plain_diff_u_scores_as_the_same_fix(old, new):
    stamp = "\t2027-01-02 10:00:00 +0000"
    assert reward(FIX, f"--- {old}{stamp}\n+++ {new}{stamp}\n@@".encode() + FIX.split(b"@@", 1)[1]) == 1


@pytest.mark.parametrize(
    "saved",
    [b"\xef\xbb\xbf" + FIX, FIX.replace(b"\n", b"\r\n"), FIX.rstrip(), b"Here it is:\n```diff\n" + FIX + b"```\n"],
)
def test_a_patch_as_editors_save_it_scores_the_same(saved):
    assert reward(FIX, saved) == 1


def test_a_latin1_file_beside_the_fix_does_not_void_it():
    assert reward(FIX, FIX + hunk("+caf\udce9", path="notes.txt", start=0)) == pytest.approx(0.826667)


def test_missing_a_file_whose_name_has_a_space_costs_its_share():
    assert reward(FIX + hunk("-x", "+y", path="my file.py"), FIX) == pytest.approx(0.573333)


def test_a_binary_oracle_against_itself_is_one():
    binary = b"diff --git a/a.png b/a.png\nindex 1..2 100644\nBinary files a/a.png and b/a.png differ\n"
    assert score(binary, binary)["components"]["format_valid"] == reward(binary, binary) == 1


def test_added_lines_that_look_like_file_markers_count():
    assert reward(hunk(" a", "+++ x", "+++ y"), hunk(" a", "+p", "+q")) == pytest.approx(0.8)


def test_a_unicode_line_separator_does_not_split_a_line():
    assert score(hunk("-a", "+b\u2028-c"), hunk("-a", "+d"))["components"]["size_sanity"] == 1


def test_a_hunk_header_earns_no_range_that_its_body_lacks():
    forged = hunk("-x", "+y", start=1).replace(b"-1,1 +1,1", b"-1,9999 +1,9999")
    components = score(FIX, forged)["components"]
    assert components["region_overlap"] == components["format_valid"] == 0


@pytest.mark.parametrize("value", ["nan", "inf", "-0.3", "much"])
def test_a_bad_weight_is_a_fault_and_not_a_reward(value):
    with pytest.raises(VerifierFault, match="R2E_W_SIM"):
        reward(FIX, b"", R2E_W_SIM=value)


def test_all_weights_zero_is_a_fault():
    with pytest.raises(VerifierFault):
        reward(FIX, FIX, **{f"R2E_W_{name}": "0" for name in ("SIZE", "FILE", "REGION", "SIM", "JUDGE")})


def test_a_missing_oracle_is_a_fault():
    with pytest.raises(VerifierFault):
        reward(b"", b"")


def test_the_effective_weights_are_reported():
    details = score(FIX, hunk("-b = 1", "+b = 3"))
    assert list(details["weights"].values()) == [0, 0.16, 0.24, 0.4, 0.2, 0]
    assert details["judge_status"] == "no_api_key"
    assert reward(FIX, hunk("-b = 1", "+b = 3"), R2E_W_SIZE="0", R2E_W_FILE="0", R2E_W_REGION="0") == 0.5


def test_similarity_equals_difflib():
    rng = random.Random(1)
    for _ in range(3000):
        kinds = rng.choice([1, 2, 3, 6, 30])
        a = [b"%d" % rng.randrange(kinds) for _ in range(rng.randrange(60))]
        b = [b"%d" % rng.randrange(kinds + 1) if rng.random() < 0.3 else line for line in a if rng.random() < 0.9]
        b = b[(cut := rng.randrange(len(b) + 1)) :] + b[:cut] if rng.random() < 0.5 else b
        assert ratio(a, b) == difflib.SequenceMatcher(None, a, b, autojunk=False).ratio()


@pytest.mark.filterwarnings("ignore:.*invalid.* escape sequence")
def test_real_diffs_score_one_against_themselves_and_any_damage_stays_in_range(tmp_path):
    rng, repo = random.Random(2), Repo(tmp_path)
    names = ["a.py", "b c.txt", 'q"t.sql', "größe.md", "a/b/x"]
    lines = [b"x\n", b"-- a\n", b"++ b\n", b"@@ -1 +1 @@\n", b"\xe9\r\n", b"\n", b"diff --git a b\n", b"end"]
    repo.commit("start", {})
    for number in range(25):
        repo.commit(
            "next",
            {name: b"".join(rng.choices(lines, k=rng.randrange(12))) + b"%d" % number for name in rng.sample(names, 2)},
        )
        patch, mailed = (
            repo.git(*how).encode(errors="surrogateescape")
            for how in (["diff", "HEAD~"], ["format-patch", "-1", "--stdout"])
        )
        assert (reward(patch, mailed), reward(patch, b"")) == (1, 0)
        for _ in range(40):
            at = rng.randrange(len(patch))
            assert 0 <= reward(patch, patch[:at] + rng.randbytes(2) + patch[at + rng.randrange(30) :]) <= 1


@pytest.mark.parametrize("threads", [1, 3])
def test_the_trainers_api_takes_text_and_keeps_the_order(threads):
    pairs = [(FIX.decode(), FIX), (FIX, "", "Make b two."), (FIX, hunk("-b = 1", "+b = 3").decode())]
    assert [each["final_reward"] for each in rewards.score_batch(pairs, threads=threads)] == [1, 0, 0.9]
