{% include "uv.sh" %}
{% include "version.sh" %}
cd /tmp
unset UV_NO_CACHE
uv venv -q --python python{{ version }} /tmp/venv
export VIRTUAL_ENV=/tmp/venv
uv pip compile -q /lock/wanted.txt --constraint /lock/pins.txt --no-header --no-annotate --no-sources -o all.txt \
    --exclude-newer {{ day }}T00:00:00Z{% for name, floor in floors.items() %} --exclude-newer-package {{ name }}={{ floor }}T00:00:00Z{% endfor +%}
# The project comes from the workspace alone, never from a release.
grep -v /workspace all.txt >/logs/lock/requirements.txt
# What has no wheel needs a compiler, and build tools of the same date.
uv pip install -q --dry-run --no-deps --only-binary :all: -r /logs/lock/requirements.txt 2>/dev/null ||
    echo {{ ([day] + floors.values() | list) | max }} >/logs/lock/built-as-of
