{% include "uv.sh" %}
{% include "version.sh" %}
{% if warm %}
if [[ -d src && ! -e src/__init__.py ]]; then echo /workspace/src; else echo /workspace; fi >/opt/r2e/project/workspace.pth
{% endif %}
{% if installable %}
uv pip install -q --python /opt/env/bin/python --target /opt/r2e/project --no-deps --no-build-isolation --reinstall -e . ||
    echo 'The editable install failed, so the source is only on the path.'
{% endif %}
{% if warm and tag %}
# It follows the branch, so it keeps no commit that a start patch replaces.
git symbolic-ref {{ ("refs/tags/" ~ tag) | sh }} refs/heads/main
{% endif %}
{% if warm and modules %}
# Bytecode saves compiling in each trial.
timeout 120 python -c 'import {{ modules | join(", ") }}' >/dev/null 2>&1 || true
{% endif %}
