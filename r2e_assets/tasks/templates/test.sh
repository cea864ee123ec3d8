#!/bin/bash
# Grades the patch that the task's collect command took from the agent's container.
set -u
[[ -d /logs/verifier ]] || mkdir -p /logs/verifier
for file in /logs/verifier/{reward.txt,reward.json,reward-details.json,test-outcomes.json}; do
    [[ -e $file || -L $file ]] && rm -rf $file
done
cd /workspace || exit
export GIT_DIR=/opt/r2e/base.git GIT_WORK_TREE=/workspace GIT_CONFIG_GLOBAL=/dev/null
[[ -f $GIT_DIR/index ]] && hash git python3 || { echo 'verifier fault, no reward written: the image is incomplete'; exit 1; }

# The patch is the agent's own data: it counts only if it applies, and a link could name the oracle.
patch=/logs/artifacts/agent.patch
if [[ ! -e $patch && ! -L $patch ]]; then
    git add -A --ignore-errors . # nothing was handed over, so the work is whatever is here
elif [[ -L $patch || -L /logs/artifacts || ! -f $patch ]]; then
    echo 'verifier: the patch is not a plain file, and counts as no change'
elif [[ -s $patch ]]; then
    (($(stat -c %s $patch) <= {{ max_patch_bytes }})) &&
        (ulimit -v 4000000 -t 60 && exec git apply --cached --whitespace=nowarn $patch) ||
        echo 'verifier: the patch is too large or does not apply, and counts as no change'
fi

grade='import gc, sys; gc.disable(); sys.path.append("/tests"); from verifier.main import main; main("{{ kind }}")'
{% if kind == "diff" %}
git diff-index --cached {{ diff_flags }} HEAD | "${R2E_PYTHON:-python3}" -ISBc "$grade"
{% else %}
exec "${R2E_PYTHON:-python3}" -ISBc "$grade"
{% endif %}
