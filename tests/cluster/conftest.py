import pytest

from tests.cluster.clusters import two_workers


@pytest.fixture(scope="session")
def client():
    with two_workers() as connected:
        yield connected
