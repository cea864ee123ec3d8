python{{ version }} -m venv --without-pip /opt/env
uv pip install -q --python /opt/env/bin/python --no-deps --compile-bytecode -r requirements.txt{% if day %} --exclude-newer {{ day }}T23:59:59Z{% endif +%}
echo 'import site; site.addsitedir("/opt/r2e/project")' >/opt/env/lib/python{{ version }}/site-packages/project.pth
# The official images ship the standard library without bytecode; one run compiles what pytest uses.
(cd "$(mktemp -d)" && /opt/env/bin/python -c 'import unittest.mock, pytest; pytest.main(["-q"])') >/dev/null 2>&1 || true
