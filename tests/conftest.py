import os
from contextlib import contextmanager

import pytest

from r2e_assets.storage import open_home

pytest.register_assert_rewrite("tests.support")

_NOT_OURS = ("ANTHROPIC_", "OPENAI_", "GITHUB_", "GH_", "GITLAB_", "HF_TOKEN", "HF_ENDPOINT", "R2E_", "DAGSTER_")
for name in [name for name in os.environ if name.startswith(_NOT_OURS)]:
    del os.environ[name]
os.environ.update(
    HARBOR_TELEMETRY="0", DAGSTER_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1", GH_CONFIG_DIR="/nonexistent"
)


@pytest.fixture(scope="session")
def new_home(tmp_path_factory):
    """`with new_home() as home:` makes it R2E_HOME. A worker's homes share their locks and installed environments."""
    shared = {kind: tmp_path_factory.mktemp(kind) for kind in ("locks", "environments")}

    @contextmanager
    def opened():
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("R2E_HOME", str(tmp_path_factory.mktemp("home")))
            home = open_home()
            home.cache.mkdir()
            for kind, folder in shared.items():
                (home.cache / kind).symlink_to(folder)
            yield home

    return opened


@pytest.fixture(autouse=True)
def home(new_home):
    with new_home() as home:
        yield home
