"""A scripted model on loopback, which speaks Anthropic's API and OpenAI's."""

import json
from contextlib import contextmanager
from dataclasses import dataclass

from tests.support.loopback import serving


@dataclass
class Ended:
    """A reply that ends badly: `refusal` or `max_tokens`."""

    reason: str


def prompt_of(request):
    return request.json["messages"][0]["content"]


@contextmanager
def model(script):
    """`script` is a function of the prompt, or a list whose last entry repeats.

    An answer is an object, raw text, Ended or an HTTP status. `server.settings` names this model.
    """
    todo = list(script) if isinstance(script, list) else None

    def answer(request):
        said = script(prompt_of(request)) if todo is None else todo.pop(0) if todo[1:] else todo[0]
        if isinstance(said, int):
            return said, {"error": {"type": "error", "message": f"status {said}"}}, {"retry-after": 0}
        reason = said.reason if isinstance(said, Ended) else ""
        text = '{"cut' if reason else said if isinstance(said, str) else json.dumps(said)
        if request.path.endswith("/v1/messages"):
            usage = {"input_tokens": 1000, "output_tokens": 200}
            return 200, {
                "content": [{"type": "text", "text": text}],
                "stop_reason": reason or "end_turn",
                "usage": usage,
            }
        finish = {"refusal": "content_filter", "max_tokens": "length"}.get(reason, "stop")
        choice = {"message": {"role": "assistant", "content": text}, "finish_reason": finish}
        return 200, {"choices": [choice], "usage": {"prompt_tokens": 1000, "completion_tokens": 200}}

    with serving(answer) as server:
        server.settings = {"llm": "local/claude-haiku-4-5", "llm_endpoint": f"{server.url}/v1"}
        yield server
