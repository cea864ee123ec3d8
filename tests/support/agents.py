"""A task for agents to work in, and scripted models that drive real agents through it."""

import json
import os
from contextlib import contextmanager

from tests.support.loopback import serving

FIX = "sed -i 's/a - b/a + b/' calc.py"
WRONG = "sed -i 's/a - b/a * b/' calc.py"
RUN_TESTS = "python -m pytest -q"


@contextmanager
def chat_model(messages):
    """An OpenAI-compatible server that gives these messages in turn. The last repeats."""
    todo = list(messages)

    def answer(request):
        message = todo.pop(0) if todo[1:] else todo[0]
        choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": "stop"}
        usage = {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 12}
        return 200, {"id": "1", "object": "chat.completion", "model": "scripted", "choices": [choice], "usage": usage}

    with serving(answer) as server:
        yield server


def terminus_turn(keys="", is_last=False):
    commands = [{"keystrokes": f"{keys}\n", "duration": 1}] if keys else []
    return {"content": json.dumps({"analysis": "-", "plan": "-", "commands": commands, "task_complete": is_last})}


def bash_call(command):
    function = {"name": "bash", "arguments": json.dumps({"command": command})}
    return {"content": "Next.", "tool_calls": [{"id": "call", "type": "function", "function": function}]}


def mini_variables(model, folder):
    return {
        **os.environ,
        "OPENAI_API_BASE": f"{model.url}/v1",
        "OPENAI_API_KEY": "none",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "MSWEA_CONFIGURED": "true",
        "MSWEA_COST_TRACKING": "ignore_errors",
        "MSWEA_GLOBAL_CONFIG_DIR": str(folder),
    }
