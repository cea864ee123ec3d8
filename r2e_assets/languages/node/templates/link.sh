for folder in {% for folder in folders %}{{ ("./" ~ folder) | sh }} {% endfor %}; do
    if [[ -d $folder && -d /opt/env/deps/project/$folder/node_modules && ! -e $folder/node_modules ]]; then
        ln -s "$(realpath "/opt/env/deps/project/$folder/node_modules")" "$folder/node_modules"
    fi
done
