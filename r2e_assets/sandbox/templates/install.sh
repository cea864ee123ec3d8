#!/bin/bash
# Installs the locked dependencies into /opt/env.
set -euo pipefail
cd /opt/env/deps
{{ recipe.install }}
