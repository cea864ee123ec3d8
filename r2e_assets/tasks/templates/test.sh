#!/bin/bash
# Grades the patch that the task's collect command took from the agent's container.
set -u
[[ -d /logs/verifier ]] || mkdir -p /logs/verifier
for file in /logs/verifier/{reward.txt,reward.json,reward-details.json,result.json,test-outcomes.json}; do
    [[ -e $file || -L $file ]] && rm -rf $file
done
cd /workspace || exit
export GIT_DIR=/opt/r2e/base.git GIT_WORK_TREE=/workspace GIT_CONFIG_GLOBAL=/dev/null
[[ -f $GIT_DIR/index ]] && hash git python3 || { echo 'verifier fault, no reward written: the image is incomplete'; exit 1; }

# The patch is the agent's own data: it counts only if it applies, and a link could name the oracle.
patch=/logs/artifacts/agent.patch
export R2E_PATCH_STATUS=ok
if [[ ! -e $patch && ! -L $patch ]]; then
    # Nothing was handed over. Either this runs where the agent worked, or the work was lost on the way.
    git add -A --ignore-errors .
    git diff-index --cached --quiet HEAD && { echo "verifier fault, no reward written: $patch never arrived"; exit 1; }
elif [[ -L $patch || -L /logs/artifacts || ! -f $patch ]]; then
    R2E_PATCH_STATUS=not_a_file
elif [[ ! -s $patch ]]; then
    R2E_PATCH_STATUS=empty
elif (($(stat -c %s $patch) > {{ max_patch_bytes }})); then
    R2E_PATCH_STATUS=too_large
elif ! (ulimit -v 4000000 -t 60 && exec git apply --cached --whitespace=nowarn $patch); then
    # Where the agent's own container is graded, the collect command has put the patch in the index already.
    git diff-index --cached --quiet HEAD && R2E_PATCH_STATUS=does_not_apply
fi
[[ $R2E_PATCH_STATUS == @(ok|empty) ]] || echo "verifier: the patch counts as no change ($R2E_PATCH_STATUS)"

grade='import gc, sys; gc.disable(); sys.path.append("/tests"); from verifier.main import main; main("{{ kind }}")'
{% if kind == "diff" %}
git diff-index --cached {{ diff_flags }} HEAD | "${R2E_PYTHON:-python3}" -ISBc "$grade"
{% else %}
exec "${R2E_PYTHON:-python3}" -ISBc "$grade"
{% endif %}
