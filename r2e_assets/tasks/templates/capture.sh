cd /workspace && mkdir -p /logs/artifacts && rm -rf /logs/artifacts/agent.patch /opt/r2e/base.git/index.lock && (
    export GIT_DIR=/opt/r2e/base.git GIT_WORK_TREE=/workspace GIT_CONFIG_GLOBAL=/dev/null HOME=/dev/null
    git add -A --ignore-errors .
    git diff-index --cached {{ diff_flags }} HEAD >/logs/artifacts/agent.patch
)
