import os

import matplotlib
import pytest
from hypothesis import HealthCheck, settings

from bayeshap._run import long_wait

matplotlib.use("Agg")
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def no_notice_of_a_long_wait():
    """Whether it is given depends on the machine's speed, so only its own tests allow it."""
    long_wait.LONG = float("inf")


def pytest_collection_modifyitems(items):
    """FastSHAP's example trains a network, and a docstring cannot carry a mark."""
    for item in items:
        if item.name.startswith("bayeshap._api.fastshap."):
            item.add_marker(pytest.mark.slow)
