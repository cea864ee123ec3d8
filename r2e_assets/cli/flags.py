"""Flags that several commands share."""

import os
from argparse import ArgumentParser, ArgumentTypeError, Namespace

from r2e_assets.core.errors import UserError
from verifier.patch import MAX_PATCH_BYTES


def key_value(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise ArgumentTypeError(f"{text!r} is not KEY=VALUE")
    return key.strip(), value.strip()


def positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def share(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal() or float(text) > 1:
        raise ArgumentTypeError(f"{text!r} is not a number from 0 to 1, such as 0.8")
    return float(text)


def amount(text: str) -> float:
    if not text.lstrip("$").replace(".", "", 1).isdecimal():
        raise ArgumentTypeError(f"{text!r} is not an amount, such as 2.50")
    return float(text.lstrip("$"))


def add_visibility(parser: ArgumentParser) -> None:
    parser.add_argument("--public", action="store_true", help="make a new Hub dataset public")
    parser.add_argument(
        "--publish-private-source", action="store_true", help="let a private repository's tasks go public"
    )


def add_sandbox(parser: ArgumentParser, jobs: bool = True) -> None:
    parser.add_argument(
        "--sandbox",
        choices=["auto", "docker", "bubblewrap"],
        default="auto",
        type=str.lower,
        help="auto takes Docker when a daemon answers",
    )
    if jobs:
        parser.add_argument("--jobs", type=positive, default=0, metavar="N", help="items at once (default: one a core)")


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def add_model(parser: ArgumentParser, purpose: str) -> None:
    parser.add_argument("--llm", default="", metavar="PROVIDER/MODEL", help=f"{purpose}; without it no model is called")
    parser.add_argument("--llm-endpoint", default="", metavar="URL", help="an OpenAI-compatible server")


def verifier_env(args: Namespace) -> dict[str, str]:
    """Returns the diff verifier's settings. A key in the environment is passed on only when a model is named too."""
    env = {name: value for name, value in os.environ.items() if name.startswith(("R2E_W_", "R2E_JUDGE_"))}
    if args.llm:
        from r2e_assets.clients.llm_providers import split_name

        provider, env["R2E_JUDGE_MODEL"] = split_name(args.llm)
        if provider == "openai" and not args.llm_endpoint and "R2E_JUDGE_ENDPOINT" not in env:
            env |= {
                "R2E_JUDGE_ENDPOINT": "https://api.openai.com/v1",
                "R2E_JUDGE_API_KEY": os.environ.get("OPENAI_API_KEY", ""),
            }
        elif args.llm_endpoint:
            env["R2E_JUDGE_ENDPOINT"] = args.llm_endpoint
        elif provider != "anthropic" and "R2E_JUDGE_ENDPOINT" not in env:
            raise UserError(f"--llm {args.llm} needs --llm-endpoint")
    if env.get("R2E_JUDGE_MODEL") and not env.get("R2E_JUDGE_ENDPOINT"):
        env |= {name: os.environ[name] for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL") if name in os.environ}
    return env


def read_patch(path: str) -> bytes:
    """Reads at most one byte past the verifier's limit, which is enough to refuse it."""
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_PATCH_BYTES + 1)
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    if data[:2] in (b"\xff\xfe", b"\xfe\xff"):
        raise UserError(f"{path} is UTF-16, as PowerShell's `>` writes it: use `git diff --output FILE`")
    if len(data) > MAX_PATCH_BYTES:
        raise UserError(f"a patch may have at most {MAX_PATCH_BYTES >> 20} MB")
    return data
