"""From OSV records to tasks."""

import json
import random
import tomllib
import zipfile
from collections import Counter

import pytest
import yaml

from r2e_assets.clients import osv
from r2e_assets.clients.osv_record import Vulnerability, by_flaw
from r2e_assets.core.errors import UserError
from r2e_assets.core.records import Settings
from r2e_assets.core.stage_records import HistoryItem
from r2e_assets.curation.advisories import without_remedy
from r2e_assets.stages import mine
from r2e_assets.stages.partition import Partition
from r2e_assets.storage import open_home
from tests.support.advisories import DETAILS, record, saved
from tests.support.drive import generate
from tests.support.loopback import serving
from tests.support.model import model, prompt_of
from tests.support.repos import FIXED, OLD_TESTS, calc_repo

HIGH = [{"type": "CVSS_V3", "score": "CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:U/C:N/I:N/A:H"}]


def head(repo, ref="HEAD"):
    return repo.git("rev-parse", ref).strip()


def found(repo, options):
    partition = Partition(open_home(), str(repo), "cve_patches")
    with partition.working():
        mine.raw_prs(partition, Settings(sandbox="bubblewrap", options=options))
    return partition.results.records("raw_prs", HistoryItem)


def ranges(kind, **events):
    listed = [{name: value} for name, value in events.items()]
    return [{"package": {"name": "calc"}, "ranges": [{"type": kind, "events": listed}]}]


def test_paged_and_aliased_records_give_one_task_that_points_at_no_fix(tmp_path, monkeypatch):
    repo = calc_repo(tmp_path, change={"CHANGES.md": "- Sums are safe. TEST-2025-1 is fixed in 1.4.2.\n"})
    details = f"{DETAILS} See https://example.com/blog. Upgrade to 1.4.2.\n\n### Suggested fix\nUse a plus sign."
    first = record(
        summary="Fix sums", details=details, aliases=["CVE-2025-0001"], affected=ranges("ECOSYSTEM", fixed="1.4.2")
    )
    second = record("CVE-2025-0001", commits=[head(repo)], severity=HIGH)
    pages = [
        (503, {}),
        (200, {"vulns": [first, record("OLD-1", withdrawn="2025-01-01T00:00:00Z")], "next_page_token": "a"}),
        (200, {"next_page_token": "b"}),
        (200, {"vulns": [second, record("BARE-1")]}),
    ]
    with serving(lambda request: pages.pop(0)) as server:
        monkeypatch.setenv("OSV_API_URL", server.url)
        made = generate(repo, "cve_patches")
    assert server.requests[-1].json == {"package": {"name": "calc", "ecosystem": "PyPI"}, "page_token": "b"}
    assert made.skipped == {"withdrawn": 1, "no_fix_commit": 1}
    assert made.config["fail_to_pass"] == ["tests/test_calc.py::test_add"]
    assert DETAILS in made.instruction
    assert not [word for word in ("TEST-", "CVE-", "1.4.2", "http", "plus", "minus one") if word in made.instruction]
    facts = tomllib.loads((made.task / "task.toml").read_text())["metadata"]["repo2env"]["cve_patches"]
    assert (facts["cve_id"], facts["severity"], facts["fix_commit"]) == ("CVE-2025-0001", "high", head(repo))


def test_the_true_fix_is_chosen_over_releases_and_the_commit_that_brought_the_flaw(tmp_path):
    repo = calc_repo(tmp_path / "calc")
    repo.git("remote", "add", "origin", "https://example.com/o/calc")
    fix = head(repo)
    named = repo.commit("Harden double (NAMED-1)", {"calc.py": FIXED.replace("2 * a", "a + a")})
    bump = repo.commit("Ship it", {"version.py": "__version__ = '1.1'\n"})
    last = repo.commit("Tidy", {"calc.py": FIXED, "tests/test_other.py": OLD_TESTS})
    repo.git("tag", "v1.2")
    cases = [
        (record(commits=[fix], affected=ranges("GIT", fixed=last)), fix),
        (record(commits=[bump, fix]), fix),
        (record(affected=ranges("GIT", fixed=fix)), fix),
        (record(references=[{"url": "https://example.com/o/calc/pull/7"}]), fix),
        (record("NAMED-1", affected=ranges("GIT", fixed=bump)), named),
        (record(commits=[fix, last], details=f"This was introduced by commit `{last[:7]}`."), fix),
        (record(commits=[last], affected=ranges("ECOSYSTEM", introduced="1.2")), None),
        (record(affected=ranges("GIT", fixed=last)), None),
        (record(commits=["f" * 40], references=[{"url": "https://example.com/o/other/pull/7"}]), None),
    ]
    for number, (advisory, expected) in enumerate(cases):
        (item,) = found(repo, saved(tmp_path / str(number), advisory))
        assert (item.head if item.base else None) == expected, advisory


def test_a_fix_with_no_test_or_a_low_severity_is_a_counted_skip(tmp_path):
    repo = calc_repo(tmp_path / "calc", change={"tests/test_calc.py": OLD_TESTS})
    options = saved(tmp_path / "osv", record(commits=[head(repo)], severity=HIGH), record("OTHER-1", "calc-extras"))
    assert generate(repo, "cve_patches", options).skipped == {"no_test_change": 1}
    assert generate(repo, "cve_patches", options | {"min_severity": "Critical"}).skipped == {"below_min_severity": 1}


def test_a_written_regression_test_must_fail_on_the_flaw_by_behaviour(tmp_path):
    repo = calc_repo(tmp_path / "calc", change={"tests/test_calc.py": OLD_TESTS})
    checks = ["'+' in inspect.getsource(calc)", "calc.add(2, 0) == 2", "calc.add(2, 3) == 5"]
    script = [{"tests": f"import calc, inspect\n\ndef test_sum():\n    assert {check}\n"} for check in checks]
    with model(script) as server:
        made = generate(repo, "cve_patches", saved(tmp_path / "osv", record(commits=[head(repo)])), **server.settings)
    assert "tests_read_source" in prompt_of(server.requests[1]) and "no_fail_to_pass" in prompt_of(server.requests[2])
    assert made.config["fail_to_pass"] == ["tests/test_r2e_regression.py::test_sum"]
    assert made.config["pass_to_pass"] == ["tests/test_calc.py::test_double"]


def test_records_read_the_same_however_they_were_saved(tmp_path):
    one = record(summary="Süms", affected=ranges("ECOSYSTEM", fixed="1.10"), withdrawn=None)
    text = json.dumps(one, indent=1, ensure_ascii=False)
    files = {
        "bom.json": "\ufeff" + text.replace("\n", "\r\n"),
        "list.JSON": f"[{text}]",
        "answer.json": f'{{"vulns": [{text}]}}',
        "unquoted.yml": "\ufeff" + yaml.dump(one).replace("'1.10'", "1.10").replace("\n", "\r\n"),
    }
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.writestr("__MACOSX/._a.json", b"\xff calc")
        archive.writestr("osv/a.json", text)
    for name, content in files.items():
        (tmp_path / name).write_bytes(content.encode())
    for name in [*files, "all.zip"]:
        assert osv.read(tmp_path / name, ["Calc"]) == [Vulnerability.model_validate(one)], name


@pytest.mark.parametrize(
    "name, content, words",
    [
        ("a.json", json.dumps(record()).encode("utf-16"), "a.json is not UTF-8"),
        ("a.json", b'{"id": "calc",}', "a.json.*line 1"),
        ("a.yaml", b"summary: calc", "a.yaml is not an OSV record: id"),
        ("a.zip", b"calc", "not a zip"),
        ("missing", None, "No such file"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, name, content, words):
    if content:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=words):
        osv.read(tmp_path / name, ["calc"])


def test_a_damaged_record_is_read_or_refused_but_never_crashes(tmp_path):
    dice, whole, read = random.Random(1), record(severity=HIGH, affected=ranges("GIT", fixed="abc")), 0
    for number in range(300):
        name, text = dice.choice([("a.json", json.dumps(whole)), ("a.yaml", yaml.dump(whole))])
        at = dice.randrange(len(text))
        (tmp_path / name).write_text(
            text[:at] + dice.choice(["", "[", "null", "7", ": ", "\n"]) + text[at + number % 9 :]
        )
        try:
            read += sum(bool(each.rating()) for each in osv.read(tmp_path / name, ["calc"]))
        except UserError as error:
            assert "\n" not in str(error)
    assert 30 < read < 300


@pytest.mark.parametrize(
    "fields, rating",
    [
        ({"severity": [{"score": "CVSS:4.0/AV:N/AC:L/AT:N/PR:N/UI:N/VC:H/VI:H/VA:H/SC:N/SI:N/SA:N"}]}, "critical"),
        ({"severity": [{"score": "AV:N/AC:L/Au:N/C:N/I:N/A:P"}]}, "medium"),
        ({"severity": [{"score": "CVSS:3.1/nonsense"}], "database_specific": {"severity": "MODERATE"}}, "medium"),
        ({}, "unknown"),
    ],
)
def test_severity_comes_from_any_cvss_version_or_a_word(fields, rating):
    assert Vulnerability.model_validate(record(**fields)).rating() == rating


def test_aliases_join_records_by_way_of_a_third():
    aliases = {"A": ["X"], "B": ["Y"], "C": ["X", "Y"], "D": []}
    groups = by_flaw(Vulnerability(id=name, aliases=others) for name, others in aliases.items())
    assert [[each.id for each in group] for group in groups] == [["A", "B", "C"], ["D"]]


@pytest.mark.parametrize(
    "text, left",
    [
        ("It parses. Prior to 2.0, it hangs.", "It parses. it hangs."),
        ("It hangs. This has been\nfixed in 2.0. It is bad.", "It hangs. It is bad."),
        ("Versions before 2.0 hang, as 12.0 and 2.0.1 do.", "hang, as 12.0 and 2.0.1 do."),
        ("## Patches\n### One\nCheck it.\n```\n# x\n```\n## Impact\nIt hangs.", "## Impact\nIt hangs."),
        ("It hangs.\r\n\r\n**Workarounds**\r\nDo not call it.", "It hangs."),
        ("It hangs.\n\nSuggested fix: bound the depth.\n```\nMAX = 9\n```", "It hangs."),
        ("A [ReDoS](https://example.com/a_(b)) in `get('http://a/')`.", "A ReDoS in `get('http://a/')`."),
        (
            "Run:\n```\nget('http://a/')  # the fix\n\nrun()\n```",
            "Run:\n```\nget('http://a/')  # the fix\n\nrun()\n```",
        ),
    ],
)
def test_remedies_go_and_symptoms_stay(text, left):
    assert without_remedy(text, ["X-1"], ["2.0"], Counter()) == left


def test_no_id_or_fixed_version_outlasts_any_layout():
    dice = random.Random(2)
    parts = ["MAL-2025-7", "v3.1.4", "3.1.4", "\n", "\n\n", "```", "## Impact", "- ", "`", "(", ")", "It hangs."]
    for _ in range(500):
        left = without_remedy(" ".join(dice.choices(parts, k=12)), ["MAL-2025-7"], ["3.1.4"], Counter())
        assert "MAL-" not in left and "3.1.4" not in left
