import pytest

from hivegate.warmup import warm_up
from lab import Lab
from tools import need


@pytest.fixture(scope="session", autouse=True)
def compiled():
    warm_up()


@pytest.fixture
def lab(tmp_path):
    lab = Lab(tmp_path)
    yield lab
    lab.close()


@pytest.fixture
def pair(lab):
    """A client at 10.77.0.2 and a server at 10.77.0.1, each on its eth0."""
    need("ip", "ss", root=True)
    client, server = lab.host(), lab.host()
    lab.link(client, "10.77.0.2", server, "10.77.0.1")
    return client, server
