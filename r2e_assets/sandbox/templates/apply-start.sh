mapfile -d '' changed < <(git apply --numstat -z $patch | cut -zf 3-)
git apply --whitespace=nowarn $patch
touch -ch -d @946684800 -- "${changed[@]}"
export GIT_WORK_TREE=/workspace GIT_{AUTHOR,COMMITTER}_DATE='946684800 +0000' GIT_DIR
for GIT_DIR in /opt/r2e/base.git /workspace/.git; do
    git apply --cached --whitespace=nowarn $patch
    git update-index -q --refresh
    commit=$(git commit-tree -m 'Initial commit' "$(git write-tree)")
    echo "$commit" >$GIT_DIR/refs/heads/main
    git prune
done
