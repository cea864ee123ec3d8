#!/usr/bin/env bash
# Runs repo2rlenv's commit_runtime, unmodified, on a local clone of a Python repository.
#
#   reference.sh VENV REPO LIMIT OUT     VENV holds repo2rlenv (it needs Python 3.12)
#
# Needs .ci/docker.sh first. A scripted loopback server stands in for the bootstrap model;
# SETUP is the install command it dictates. The image is cached in CACHE, so time a second run.
set -euo pipefail

VENV=$(realpath "$1") REPO=$(realpath "$2") LIMIT=$3 OUT=$(realpath -m "$4")
WORK=$OUT.run
CACHE=${CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/reference-bootstrap}
SETUP=${SETUP:-pip install -e . pytest}
mkdir -p "$WORK"/{bin,home}

# It clones at depth 1 and later fetches base commits from the clone's path inside the
# container, so the clone is mounted there and deepened during set-up.
SETUP="git config --global --add safe.directory '*' && git fetch -q --unshallow --tags origin && $SETUP"
cat >"$WORK/bin/docker" <<WRAPPER
#!/usr/bin/env bash
docker=$(command -v docker)
case \$1 in
    run) shift; network=none; [[ " \$* " == *" python:3.12-slim "* ]] && network=host
         exec \$docker run --network \$network -v "$REPO:$REPO:ro" "\$@" ;;
    build) shift; exec \$docker build --network host "\$@" ;;
esac
exec \$docker "\$@"
WRAPPER
chmod +x "$WORK/bin/docker"

cat >"$WORK/model.py" <<'MODEL'
import http.server, json, sys

saved = {"rebuild_cmds": ["pip install -e ."], "test_cmds": ["python -m pytest -v"], "summary": "scripted"}
replies = [
    "Thought: install\nAction: BASH\nInput: cd /workspace && " + sys.argv[1],
    "Thought: done\nAction: SAVE_SETUP\nInput: " + json.dumps(saved),
]

class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        message = {"role": "assistant", "content": replies.pop(0) if replies[1:] else replies[0]}
        body = json.dumps({
            "id": "m", "object": "chat.completion", "created": 0, "model": "mock",
            "choices": [{"index": 0, "finish_reason": "stop", "message": message}],
            "usage": {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2},
        }).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass

server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()
MODEL
coproc SERVER { exec "$VENV/bin/python" "$WORK/model.py" "$SETUP"; }
trap 'kill "$SERVER_PID"' EXIT
read -r port <&"${SERVER[0]}"

cd "$WORK"
env -i PATH="$WORK/bin:/usr/bin:/bin" HOME="$WORK/home" LANG=C.UTF-8 \
    LITELLM_LOCAL_MODEL_COST_MAP=True R2E_CACHE_DIR="$CACHE" \
    timeout -s INT -k 20 900 "$VENV/bin/repo2rlenv" --no-ui generate --repo "$REPO" \
    --pipeline commit_runtime --pipeline-opt limit="$LIMIT" --pipeline-opt clone_depth=$((LIMIT + 50)) \
    --pipeline-opt synthesize_with_llm=false \
    --llm openai/mock --llm-endpoint "http://127.0.0.1:$port/v1" --out "$OUT" >log 2>&1 ||
    echo "repo2rlenv failed or found nothing: see $WORK/log" >&2
