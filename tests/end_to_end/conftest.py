import json

import pytest

from tests.support.drive import cli


@pytest.fixture(scope="session")
def demo(new_home):
    """The demo's home, and what the command printed."""
    with new_home() as home:
        return home, json.loads(cli("demo", "--json").stdout)
