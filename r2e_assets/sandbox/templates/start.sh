#!/bin/bash
# Applies this task's start patch to the shared base, and leaves no copy of what it replaced.
set -euo pipefail
cd /workspace
patch=/opt/r2e/start/start.patch
[[ -s $patch ]] || exit 0
{% include "apply-start.sh" %}
{{ clean_up }}
{% if is_secret %}
{% include "cover-tracks.sh" %}
{% endif %}
