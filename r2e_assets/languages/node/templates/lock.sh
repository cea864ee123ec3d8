{% include "registry.sh" %}
cp -r /lock/project /tmp/project
cd /tmp/project
lock() { npm install --package-lock-only --ignore-scripts --omit-lockfile-registry-resolved --before {{ before.isoformat() }} "$@"; }
lock 2>&1 | tee /tmp/log
if grep -q ERESOLVE /tmp/log && [[ ! -e package-lock.json ]]; then lock --legacy-peer-deps; fi
cp package-lock.json /logs/lock/
