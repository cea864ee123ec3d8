from tests.support.datasets import built  # noqa: F401
from tests.support.services import github, gitlab, hub, waits  # noqa: F401
