"""One request to Anthropic or to an OpenAI-compatible server. Their SDKs are imported only when one is sent."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from r2e_assets.core.errors import UserError
from r2e_assets.core.records import Record

_TIMEOUT_SEC = 600
_KEYS = {"anthropic": "ANTHROPIC_API_KEY", "openai": "OPENAI_API_KEY"}
_ENDINGS = {
    **dict.fromkeys(("refusal", "content_filter"), "refused"),
    **dict.fromkeys(("max_tokens", "model_context_window_exceeded", "length"), "cut_off"),
}


class Reply(Record):
    status: str = "ok"
    text: str = ""
    input_tokens: int | None = None  # None when the server does not say
    output_tokens: int | None = None


@dataclass
class Failed(Exception):
    message: str
    code: int = 0  # the HTTP status; 0 when there was no usable answer
    retry_after: str = ""
    maybe_billed: bool = False


def split_name(llm: str) -> tuple[str, str]:
    provider, _, model = llm.strip().partition("/")
    if not provider or not model:
        raise UserError(f"--llm {llm} is not PROVIDER/MODEL")
    return provider.lower(), model


@dataclass(frozen=True)
class Provider:
    model: str
    endpoint: str
    is_anthropic: bool
    key_variable: str

    @classmethod
    def named(cls, llm: str, endpoint: str) -> Provider:
        provider, model = split_name(llm)
        if endpoint:
            if not endpoint.startswith(("http://", "https://")):
                raise UserError("--llm-endpoint must start with http:// or https://")
            # It has a key of its own, so that a vendor's key is never sent to another server.
            return cls(model, endpoint.rstrip("/").removesuffix("/chat/completions"), False, "R2E_LLM_API_KEY")
        if not (variable := _KEYS.get(provider)):
            raise UserError(f"--llm {llm} needs --llm-endpoint")
        if not os.environ.get(variable):
            raise UserError(f"--llm {llm} needs a key in {variable}")
        return cls(model, "", provider == "anthropic", variable)

    def send(self, prompt: str, schema: dict[str, Any] | None, max_tokens: int) -> Reply:
        """Raises Failed. The SDKs do not retry, since each attempt must be paid for from the budget."""
        request = {"model": self.model, "messages": [{"role": "user", "content": prompt}], "max_tokens": max_tokens}
        return self._anthropic(request, schema) if self.is_anthropic else self._openai(request, schema)

    def _anthropic(self, request: dict[str, Any], schema: dict[str, Any] | None) -> Reply:
        import anthropic

        if schema:
            request["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
        with self._client(anthropic, anthropic.Anthropic) as client:
            message = client.messages.create(**request)
            return Reply(
                status=_ENDINGS.get(message.stop_reason, "ok"),
                text="".join(block.text for block in message.content if block.type == "text"),
                input_tokens=message.usage.input_tokens,
                output_tokens=message.usage.output_tokens,
            )

    def _openai(self, request: dict[str, Any], schema: dict[str, Any] | None) -> Reply:
        import openai

        if schema:
            shape = {"name": "reply", "schema": schema, "strict": True}
            request["response_format"] = {"type": "json_schema", "json_schema": shape}
        if not self.endpoint:
            request["max_completion_tokens"] = request.pop("max_tokens")
        with self._client(openai, openai.OpenAI) as client:
            completion = client.chat.completions.create(**request)
            choice = completion.choices[0]
            return Reply(
                status="refused" if choice.message.refusal else _ENDINGS.get(choice.finish_reason, "ok"),
                text=choice.message.content or "",
                input_tokens=getattr(completion.usage, "prompt_tokens", None),
                output_tokens=getattr(completion.usage, "completion_tokens", None),
            )

    @contextmanager
    def _client(self, sdk: Any, make: Any) -> Iterator[Any]:
        key = os.environ.get(self.key_variable, "").strip() or "none"
        http = sdk.DefaultHttpxClient(follow_redirects=False)  # a redirect would carry the key to another host
        try:
            with make(
                api_key=key, base_url=self.endpoint or None, max_retries=0, timeout=_TIMEOUT_SEC, http_client=http
            ) as client:
                yield client
        except sdk.APIStatusError as error:
            message = " ".join(str(error).replace(key, "***").split())[:300]
            raise Failed(message, error.status_code, error.response.headers.get("retry-after", "")) from None
        except sdk.APIConnectionError as error:
            sent = not type(error.__cause__).__name__.startswith("Connect")
            raise Failed(str(error), maybe_billed=sent) from None
        except AttributeError, LookupError, TypeError, ValueError:
            raise Failed("its answer is not in the API's format", maybe_billed=True) from None
