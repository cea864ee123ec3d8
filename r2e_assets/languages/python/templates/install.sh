{% include "uv.sh" %}
python{{ version }} -m venv --without-pip /opt/env
uv pip install -q --python /opt/env/bin/python --no-deps -r requirements.txt{% if day %} --exclude-newer {{ day }}T23:59:59Z{% endif +%}
{% for line in purge %}
{{ line }}
{% endfor %}
# With one time for all files, a package's bytecode is the same in every environment, and is stored once.
find /opt/env/lib -name '*.py' -exec touch -d @946684800 {} +
# Pygments' lexers are half of a small environment, and few of them are ever loaded.
/opt/env/bin/python -m compileall -qq -x /pygments/lexers/ /opt/env/lib >/dev/null 2>&1 || true
echo 'import site; site.addsitedir("/opt/r2e/project")' >/opt/env/lib/python{{ version }}/site-packages/project.pth
# The official images ship the standard library without bytecode; one run compiles what pytest uses.
(cd "$(mktemp -d)" && /opt/env/bin/python -c 'import unittest.mock, pytest; pytest.main(["-q"])') >/dev/null 2>&1 || true
