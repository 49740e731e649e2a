import gc
import inspect
import multiprocessing
import os
import signal
from pathlib import Path

import pytest
from beartype import BeartypeConf
from beartype.claw import beartype_package
from hypothesis import HealthCheck, settings

# Before typedata is imported: under test, every annotation in the package is enforced.
# torch.compile cannot trace the random draw by which beartype would pick a list's item.
# The oldest beartype that we support always draws, so there the package runs as it does for users.
if "is_random" in inspect.signature(BeartypeConf).parameters:
    conf = BeartypeConf(is_pep484_tower=True, claw_is_pep526=False, is_random=False)
    beartype_package("typedata", conf=conf)

import torch

# TRL reports each trainer that is made, and `datasets` each load. Child processes inherit these.
os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", HF_UPDATE_DOWNLOAD_COUNTS="0")

ROOT = Path(__file__).parent.parent

# It has an environment of its own, and runs only when it is named, as by `make test-vision`.
collect_ignore = ["vision"]

torch.set_num_threads(1)
# From Python 3.14 workers come from a fork server, and each would take seconds to import these.
multiprocessing.set_forkserver_preload(["__main__", "hypothesis", "pytest", "tests.samples"])
# A shell's background job ignores Ctrl-C, and so would the processes that tests send it to.
signal.signal(signal.SIGINT, signal.default_int_handler)
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """Without CUDA its tests skip, unless they were asked for: then they fail."""
    if not torch.cuda.is_available() and not os.environ.get("TYPEDATA_REQUIRE_CUDA"):
        for item in items:
            if item.get_closest_marker("cuda"):
                item.add_marker(pytest.mark.skip(reason="needs a CUDA device"))


@pytest.fixture(autouse=True)
def seeded():
    """Loaders draw their seeds from torch, and a few samples may shuffle alike by chance."""
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data sets that the docs describe. It is not part of the repository."""
    folder = Path(os.environ.get("TYPEDATA_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("set TYPEDATA_DATA to the folder of public data sets")
    return folder


@pytest.fixture
def caplog(caplog):
    """pytest's own, once earlier tests' loaders are gone: each logs its epoch when it is freed."""
    gc.collect()
    caplog.clear()
    return caplog
