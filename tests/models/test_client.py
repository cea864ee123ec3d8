"""The model client, through the real SDKs."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import pytest

from r2e_assets.clients.llm import ATTEMPTS, Model
from r2e_assets.clients.llm_providers import Provider
from r2e_assets.clients.llm_spend import Budget
from r2e_assets.core.errors import Fault, Skip, UserError
from r2e_assets.core.records import Record
from tests.support.drive import refusal
from tests.support.loopback import serving
from tests.support.model import Ended, model

GOOD = {"word": "yes"}
COST = (1000 * 1 + 200 * 5) / 1e6


class Answer(Record):
    word: str


@pytest.fixture(params=["anthropic", "compatible"])
def client(request, home, monkeypatch):
    """`client(server)` gives a function that asks, and the list of what was recorded."""
    monkeypatch.setenv("ANTHROPIC_API_KEY", "vendor-secret")
    monkeypatch.setenv("OPENAI_API_KEY", "vendor-secret")

    def connect(server, cap=5.0, budget="one"):
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
        provider = Provider.named("anthropic/claude-haiku-4-5", server.url * (request.param == "compatible"))
        calls = []
        made = Model(provider, Budget(home, budget, cap), lambda reply, cost: calls.append((reply.status, cost)))
        return lambda prompt="Say yes.": made.ask(prompt, Answer, 200).word, calls

    return connect


def test_a_reply_is_paid_for_once(client):
    with model([GOOD]) as server:
        ask, calls = client(server)
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(ask, ["Say yes."] * 4)) == ["yes"] * 4
        assert client(server, cap=0, budget="later")[0]() == "yes"
    assert calls == [("ok", pytest.approx(COST))]
    (request,) = server.requests
    assert "word" in str(request.json.get("output_config") or request.json["response_format"])


def test_rate_limits_and_overload_are_retried_at_no_cost(client):
    with model([429, 529, GOOD]) as server:
        ask, calls = client(server)
        assert ask() == "yes"
    assert calls == [("http_429", 0), ("http_529", 0), ("ok", pytest.approx(COST))]


def test_an_outage_is_a_fault_and_is_not_cached(client):
    with model([529] * ATTEMPTS + [GOOD]) as server:
        ask, _ = client(server)
        with pytest.raises(Fault, match="529"):
            ask()
        assert ask() == "yes"


def test_a_cut_off_reply_is_asked_for_again_with_more_room(client):
    with model([Ended("max_tokens"), GOOD]) as server:
        assert client(server)[0]() == "yes"
    assert [each.json["max_tokens"] for each in server.requests] == [200, 400]


@pytest.mark.parametrize(
    "said, reason",
    [
        (Ended("refusal"), "model_refused"),
        (Ended("max_tokens"), "model_cut_off"),
        ("I would rather chat.", "model_invalid_reply"),
        ({"word": 7}, "model_invalid_reply"),
        ('{"word": "\\ud800"}', "model_invalid_reply"),
    ],
)
def test_an_unusable_reply_is_a_skip_that_is_not_bought_twice(client, said, reason):
    with model([said]) as server:
        ask, _ = client(server)
        for _ in range(2):
            with pytest.raises(Skip, match=reason):
                ask()
    assert len(server.requests) == 1 + (reason == "model_cut_off")


def test_a_server_that_cannot_enforce_a_schema_is_asked_without_one(client):
    with model([400, '<think>{"word": "no"}</think>Here:\n```json\n{"word": "yes"}\n```']) as server:
        assert client(server)[0]() == "yes"
    assert not {"output_config", "response_format"} & server.requests[1].json.keys()


@pytest.mark.parametrize("status, words", [(401, "refused the key"), (404, "no model")])
def test_a_wrong_key_or_model_is_the_users_to_fix(client, status, words):
    with model([status]) as server, pytest.raises(UserError, match=words):
        client(server)[0]()


@pytest.mark.parametrize("body", [b"<html>", {}, {"choices": [], "content": None}])
def test_an_answer_in_no_known_format_is_a_fault(client, body, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    with serving(lambda request: (200, body)) as server, pytest.raises(Fault, match="no reply"):
        client(server)[0]()


def test_a_vendors_key_reaches_only_the_vendor(client):
    with model([GOOD]) as other, serving(lambda request: (307, {}, {"location": other.url + request.path})) as server:
        with pytest.raises(Fault):
            client(server)[0]()
        (request,) = server.requests
    assert not other.requests
    assert ("vendor-secret" in str(request.headers)) == request.path.endswith("/messages")


@pytest.mark.filterwarnings("ignore:.*use of fork")
def test_the_cap_holds_across_threads_and_processes(client):
    cap = 10 * COST

    def spend(worker):
        def one(number):
            try:
                return ask(f"{worker} {number}")
            except Fault as fault:
                assert "--max-spend-usd" in str(fault)

        with ThreadPoolExecutor(3) as pool:
            list(pool.map(one, range(8)))

    with model([GOOD]) as server:
        ask, _ = client(server, cap)
        ask()  # the SDK is then imported before the fork
        workers = [multiprocessing.get_context("fork").Process(target=spend, args=[each]) for each in range(3)]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join(120)
    assert [worker.exitcode for worker in workers] == [0, 0, 0]
    assert 5 <= len(server.requests) <= 10


def test_a_stated_price_replaces_the_listed_one(client, monkeypatch):
    monkeypatch.setenv("R2E_LLM_PRICE", "0, 0")
    with model([GOOD]) as server:
        ask, calls = client(server, cap=0)
        assert (ask(), calls) == ("yes", [("ok", 0)])


@pytest.mark.parametrize(
    "llm, endpoint, words",
    [
        ("haiku", "", "PROVIDER/MODEL"),
        ("anthropic/haiku", "", "ANTHROPIC_API_KEY"),
        ("vllm/qwen", "", "--llm-endpoint"),
        ("vllm/qwen", "localhost:8000", "http://"),
    ],
)
def test_a_model_that_cannot_be_reached_as_named_is_refused(llm, endpoint, words):
    with pytest.raises(UserError, match=words):
        Provider.named(llm, endpoint)


def test_code_instruct_without_a_model_says_so_before_any_work(tmp_path, home):
    assert "needs a model" in refusal("generate", "--repo", tmp_path, "--pipeline", "code_instruct")
    assert not home.partitions.exists()
