{% for name, folder in packages | dictsort %}
for copy in {{ below }}/python3*/site-packages/{{ name }} {{ below }}/python3*/site-packages/*/_vendor/{{ name }}; do
    if [ -d "$copy" ]; then
        rm -rf "$copy" {{ below }}/python3*/ensurepip/_bundled && ln -s /workspace/{{ folder }} "$copy";
    fi;
done;
{% endfor %}
