# A file's change time cannot be set. So others of the same kind are written again too, with all that git and the
# language keep for them, in an order that says nothing.
kinds=("${changed[@]/#*./*.}")
mapfile -d '' covered < <(git ls-files -z -- "${kinds[@]}" | shuf -z -n 64 --random-source=<(yes "$(cksum <$patch)"))
mapfile -d '' covered < <(git --literal-pathspecs ls-files -z -- "${covered[@]}" "${changed[@]}")
mapfile -t objects < <(git --literal-pathspecs ls-tree -r -t HEAD -- "${covered[@]}" | awk '{ print $3 }')
shopt -s nullglob
{
    for path in "${covered[@]/#/\/workspace\/}"; do
        name=${path##*/}
        printf '%s\0' "$path" "${path%/*}/__pycache__/${name%.*}".*.pyc
    done
    for id in "${objects[@]}"; do printf '%s\0' {/workspace/.git,/opt/r2e/base.git}/objects/${id::2}/${id:2}; done
} | sort -zu | tar -cPf /tmp/covered.tar --mtime=@946684800 --null -T -
tar -xPpf /tmp/covered.tar
rm /tmp/covered.tar
rm $GIT_DIR/index && git read-tree HEAD && git update-index -q --refresh
cp $GIT_DIR/index /opt/r2e/base.git/
