from tests.support.services import forge, github, gitlab, hub, waits  # noqa: F401
