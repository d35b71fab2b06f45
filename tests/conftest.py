import os
import signal
import tempfile

from hypothesis import HealthCheck, settings

pytest_plugins = ["tests.stack"]

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# A developer's own deployment must never be what a test talks to.
for name in list(os.environ):
    if name.startswith("HANDRAIL_") and not name.startswith("HANDRAIL_TEST_"):
        del os.environ[name]
_indexes = tempfile.TemporaryDirectory(prefix="handrail-index-")
os.environ["HANDRAIL_INDEX"] = _indexes.name

# A background job starts with Ctrl-C ignored, and the programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
