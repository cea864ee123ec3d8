{# Harbor runs this as one command, with sh or bash. #}
# End what the agent left running. The processes that run this command, a back end's own among them, are spared.
outermost() { top=$1; while read -r line </proc/$top/stat && set -- ${line##*") "} && [ $2 -gt 1 ]; do top=$2; done; }
if read -r init </proc/1/comm && [ "$init" = {{ init }} ]; then
    kill -STOP -1
    outermost $$ && ours=$top
    for path in /proc/[0-9]*; do outermost ${path#/proc/}; [ $top = $ours ] || [ $top = 1 ] || kill -9 ${path#/proc/}; done
    kill -CONT -1
fi 2>/dev/null
export GIT_DIR=/opt/r2e/base.git GIT_WORK_TREE=/workspace GIT_CONFIG_GLOBAL=/dev/null HOME=/dev/null
patch=/logs/artifacts/agent.patch
rm -rf $patch $patch.part $GIT_DIR/index.lock && mkdir -p /workspace /logs/artifacts && cd /workspace || exit
# An agent that destroyed the copy of the base has no work to show.
[ -f $GIT_DIR/index ] || { : >$patch; exit; }
changed() { git ls-files -z --others --modified --exclude-standard; }
if [ -n "$(changed | du -bc --files0-from=- 2>/dev/null | awk '$1 > {{ large_bytes }}')" ]; then
    python3 -IS - <<'END' | xargs -0 git add -A --ignore-errors -- .
{% include "leave_out.py.txt" %}
END
else
    git add -A --ignore-errors .
fi
git diff-index --cached {{ diff_flags }} HEAD >$patch.part && mv $patch.part $patch
