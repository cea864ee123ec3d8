#!/bin/bash
# Makes /workspace a repository with one fresh commit. A second copy, /opt/r2e/base.git, is what the agent's work
# is compared with, so it does not matter what the agent does to .git.
set -euo pipefail
base=/opt/r2e/base.git
mkdir -p $base/{objects/pack,refs/heads,info} /opt/r2e/project
cd /workspace
echo 'ref: refs/heads/main' >$base/HEAD
printf '[core]\ncheckStat = minimal\ntrustCtime = false\nlooseCompression = 0\nfsync = none\n[user]\nname = agent\nemail = agent\n' >$base/config
# Files are on disk byte for byte as they are in the tree.
echo '* -text -eol -filter -ident -working-tree-encoding !diff' >$base/info/attributes
(
    export GIT_DIR=$base GIT_WORK_TREE=/workspace GIT_{AUTHOR,COMMITTER}_DATE='946684800 +0000'
{% if shares_base or starts_before_build %}
    # As loose objects, so that the start patch can delete those that it replaces.
    for pack in /opt/r2e/context/*.pack; do git unpack-objects -q <"$pack"; done
{% else %}
    for pack in /opt/r2e/context/*.pack; do git index-pack --stdin <"$pack" >/dev/null; done
{% endif %}
    git commit-tree -m 'Initial commit' {{ tree }} >$base/refs/heads/main
    git read-tree --reset -u HEAD
    # Git and Python's bytecode cache go by a file's time in whole seconds, so no edit may share this one.
    find . -type f -exec touch -d @946684800 {} +
    git update-index -q --refresh
)
{
    printf '%s\n' .DS_Store {{ caches | map("sh") | join(" ") }}
    for folder in build dist target venv htmlcov coverage; do [[ -e $folder ]] || echo "/$folder/"; done
} >$base/info/exclude
cp -a $base .git
{% if starts_before_build %}
(
patch=/opt/r2e/context/start.patch
{% include "apply-start.sh" %}
{% if is_secret %}
{% include "cover-tracks.sh" %}
{% endif %}
)
{% endif %}
{% if recipe.build %}
(
{{ recipe.build }}
)
# What the build generated is no part of the agent's work.
git checkout -q -- .
git ls-files -z --others --exclude-standard | sed -z 's/[][*?\\ ]/\\&/g; s|^|/|' | tr '\0' '\n' >/tmp/generated
cat /tmp/generated >>.git/info/exclude
rm /tmp/generated
cp -p .git/index $base/
cp -p .git/info/exclude $base/info/
{% endif %}
