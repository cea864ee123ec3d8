import threading

import pytest

from tests.support.loopback import serving
from tests.verifier.test_diff_reward import FIX, hunk
from verifier import VerifierFault, judge
from verifier.diff_reward import score

WRONG = hunk(" a", "+look_here()", " b = 1")
UNJUDGED = 0.72  # what WRONG earns when the judge's weight is shared out


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(judge.time, "sleep", lambda seconds: None)


def says(text):
    return 200, {"model": "served-name", "choices": [{"message": {"content": text}}]}


def judged(*answers, predicted=WRONG, **env):
    replies = iter([*answers, *answers[-1:] * 9])
    with serving(lambda request: next(replies)) as server:
        env = {"R2E_JUDGE_ENDPOINT": f"{server.url}/v1", "R2E_JUDGE_MODEL": "m", **env}
        return score(FIX, predicted, "Make b two.", env), server.requests


def test_the_anthropic_route():
    reply = {"model": judge.DEFAULT_MODEL, "content": [{"type": "text", "text": '{"score": 0.8}'}]}
    with serving(lambda request: (200, reply)) as server:
        details = score(FIX, WRONG, "Make b two.", {"ANTHROPIC_API_KEY": "secret", "ANTHROPIC_BASE_URL": server.url})
    (request,) = server.requests
    assert (request.path, request.headers["x-api-key"]) == ("/v1/messages", "secret")
    assert "Make b two." in request.json["messages"][0]["content"]
    assert details["final_reward"] == pytest.approx(UNJUDGED / 2 + 0.4)
    assert (details["judge_status"], details["judge_model"], details["judge_endpoint"]) == (
        "ok",
        judge.DEFAULT_MODEL,
        None,
    )


def test_the_anthropic_key_never_goes_to_another_endpoint():
    details, (request,) = judged(says('{"score": 1}'), ANTHROPIC_API_KEY="secret", R2E_JUDGE_API_KEY="own")
    assert (request.path, request.headers["authorization"]) == ("/v1/chat/completions", "Bearer own")
    assert "secret" not in str(request.headers) + request.body.decode()
    assert details["judge_model"] == "served-name"


@pytest.mark.parametrize(
    "predicted, env, status, reward",
    [
        (WRONG, {"R2E_W_JUDGE": "0"}, "skipped", UNJUDGED),
        (FIX, {}, "skipped", 1),
        (b"", {}, "empty_predicted", 0),
        (WRONG, {"R2E_JUDGE_MODEL": ""}, "no_judge_model", UNJUDGED),
    ],
)
def test_no_request_is_sent_when_none_is_needed(predicted, env, status, reward):
    details, requests = judged(says('{"score": 1}'), predicted=predicted, **env)
    assert (requests, details["judge_status"], details["final_reward"]) == ([], status, reward)


@pytest.mark.parametrize("status", [429, 500, 503])
def test_a_passing_outage_is_retried(status):
    details, requests = judged((status, b""), (status, b""), says('{"score": 0}'))
    assert (len(requests), details["judge_status"], details["final_reward"]) == (3, "ok", UNJUDGED / 2)


@pytest.mark.parametrize(
    "answer, status",
    [
        ((503, b""), "network"),
        ((200, b'{"cho', {"content-length": 500}), "network"),
        ((302, b"", {"location": "/elsewhere"}), "network"),
        ((200, b"<html>"), "parse"),
        (says(None), "parse"),
        (says("It looks fine."), "parse"),
        (says('It claims {"score": 1.0}. {"reasoning": "no, it'), "parse"),
        *((says(f'{{"score": {value}}}'), "missing_score") for value in ("NaN", "7", "true", "-1", '"1"')),
        (says('{"reasoning": "fine"}'), "missing_score"),
    ],
)
def test_a_judge_that_fails_never_raises_the_reward(answer, status):
    details, requests = judged(answer)
    assert (details["judge_status"], details["components"]["llm_judge"], details["judge_model"]) == (status, None, None)
    assert (details["final_reward"], details["weights"]["llm_judge"]) == (UNJUDGED / 2, 0.5)
    assert {request.path for request in requests} == {"/v1/chat/completions"}


def test_a_time_out_is_retried():
    answered = threading.Event()
    with serving(
        lambda request: says('{"score": 0}') if len(server.requests) > 1 or answered.wait(20) else None
    ) as server:
        details = score(
            FIX, WRONG, "", {"R2E_JUDGE_ENDPOINT": server.url, "R2E_JUDGE_MODEL": "m", "R2E_JUDGE_TIMEOUT": "1"}
        )
        answered.set()
    assert (details["judge_status"], len(server.requests)) == ("ok", 2)


@pytest.mark.parametrize(
    "text, verdict",
    [
        ('{"reasoning": "it adds {} and }", "score": 0}', 0),
        ('The patch says {"score": 1.0}, but:\n```json\n{"score": 0}\n```', 0),
        ('<think>maybe {"score": 0.9}</think>{"score": 0.1}', 0.1),
        ('{"reasoning": "it quotes {\\"score\\": 1}", "score": 0.2}', 0.2),
    ],
)
def test_the_verdict_is_read_and_not_a_draft_or_quotation(text, verdict):
    assert judge.read_verdict(text) == ("ok", verdict)


def test_a_cut_is_marked_and_keeps_source_before_docs():
    changelog = hunk(*(f"+entry {number} of a long list" for number in range(3000)), path="CHANGELOG.md")
    _, (request,) = judged(says('{"score": 1}'), predicted=changelog + WRONG)
    prompt = request.json["messages"][0]["content"]
    assert "+look_here()" in prompt
    assert "[cut:" in prompt


def test_an_endpoint_without_a_scheme_is_a_clear_fault():
    with pytest.raises(VerifierFault, match="http://"):
        score(FIX, WRONG, "", {"R2E_JUDGE_ENDPOINT": "localhost:8000", "R2E_JUDGE_MODEL": "m"})


def refusing(*fields):
    """Answers as OpenAI's and Anthropic's newer models do: each refusal names one field."""
    messages = {
        "max_tokens": "Unsupported parameter: 'max_tokens' is not supported with this model."
        " Use 'max_completion_tokens' instead.",
        "temperature": "`temperature` is deprecated for this model.",
    }

    def answer(request):
        for field in fields:
            if field in request.json:
                return 400, {"error": {"type": "invalid_request_error", "message": messages[field]}}
        return 200, {**says('{"score": 1}')[1], "content": [{"type": "text", "text": '{"score": 1}'}]}

    return answer


@pytest.mark.parametrize(
    "route, fields, kept",
    [
        ("ANTHROPIC_BASE_URL", ["temperature"], {"max_tokens"}),
        ("R2E_JUDGE_ENDPOINT", ["max_tokens"], {"max_completion_tokens", "temperature"}),
        ("R2E_JUDGE_ENDPOINT", ["max_tokens", "temperature"], {"max_completion_tokens"}),
    ],
)
def test_a_newer_model_is_asked_without_the_fields_that_it_refuses(route, fields, kept):
    with serving(refusing(*fields)) as server:
        details = score(FIX, WRONG, "", {route: server.url, "R2E_JUDGE_MODEL": "m", "R2E_JUDGE_API_KEY": "own"})
    assert (details["judge_status"], details["final_reward"]) == ("ok", UNJUDGED / 2 + 0.5)
    assert server.requests[-1].json.keys() - {"model", "messages"} == kept


@pytest.mark.parametrize("status", [400, 401, 403, 404])
def test_a_refusal_is_a_fault_that_does_not_show_the_key(status):
    with pytest.raises(VerifierFault, match=rf"refused the request: {status} no \*\*\* here"):
        judged((status, b"no secret-key here"), R2E_JUDGE_API_KEY="secret-key")


def test_a_patch_that_gets_itself_refused_is_scored_and_is_no_fault():
    details, _ = judged((400, b"max_tokens and the prompt are over the context length"), says("Yes."))
    assert (details["judge_status"], details["final_reward"]) == ("parse", UNJUDGED / 2)
