import pytest

from handrail.runtime.embedded.process_reaper import ProcessReaper
from tests.operations.registry_server import serving
from tests.operations.servers import Certificates, Kafka, why_no_kafka


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    return Certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="package")
def kafka(certificates):
    if reason := why_no_kafka():
        pytest.skip(reason)
    with ProcessReaper() as reaper:
        yield Kafka(reaper, certificates)


@pytest.fixture
def registry():
    with serving() as running:
        yield running
