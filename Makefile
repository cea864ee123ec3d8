PYTHON ?= python3
UV := .venv-tools/bin/uv
INSTALL := UV_SYSTEM_CERTS=1 $(UV) pip install -q --python .venv --compile-bytecode --constraint constraints.txt

.PHONY: demo test lint lock bubblewrap

demo: .venv/r2e.stamp bubblewrap
	@.venv/bin/r2e demo $(if $(REPO),--repo "$$REPO")
	@echo 'To have r2e on your PATH: . .venv/bin/activate'

test: .venv/test.stamp bubblewrap
	.venv/bin/pytest -n auto --maxprocesses 8 $(ARGS)

lint: .venv/lint.stamp
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

lock: $(UV)
	$(UV) pip compile -q pyproject.toml --extra test --extra lint --universal --upgrade --no-annotate --no-header -o constraints.txt

# uv makes the environment, and finds or fetches the Python that .python-version names. Dagster has no build for 3.15.
$(UV):
	$(PYTHON) -m pip install -q --disable-pip-version-check --root-user-action ignore --target .venv-tools --constraint constraints.txt uv

.venv/r2e.stamp: pyproject.toml constraints.txt .python-version | $(UV)
	$(UV) venv -q --allow-existing .venv
	$(INSTALL) -e .
	.venv/bin/python -m compileall -q r2e_assets verifier
	touch $@

.venv/%.stamp: .venv/r2e.stamp
	$(INSTALL) -e '.[$*]'
	touch $@

bubblewrap:
	@command -v bwrap >/dev/null || { \
	  [ "$$(id -u)" = 0 ] || sudo='sudo -n'; \
	  { $$sudo apt-get update -qq && $$sudo apt-get install -y -qq bubblewrap; } >/dev/null 2>&1 || \
	  { echo 'r2e needs bubblewrap. Install it with: sudo apt-get install bubblewrap' >&2; exit 1; }; }
