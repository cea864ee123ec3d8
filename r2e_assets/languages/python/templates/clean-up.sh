# A module that had bytecode gets it again, or its lack would point at the module.
shopt -s nullglob
compiled=()
for path in "${changed[@]/#/\/workspace\/}"; do
    name=${path##*/}
    for stale in "${path%/*}/__pycache__/${name%.py}".*.pyc; do rm "$stale" && compiled+=("$path"); done
done
[[ -z ${compiled-} ]] || python -IS -m py_compile "${compiled[@]}" 2>/dev/null || true
