import pytest

from tests.operations.registry_server import serving
from tests.operations.servers import Certificates, SecuredKafka, why_no_kafka


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    return Certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="package")
def kafka(certificates):
    if reason := why_no_kafka():
        pytest.skip(reason)
    with SecuredKafka(certificates) as cluster:
        yield cluster


@pytest.fixture
def registry():
    with serving() as running:
        yield running
