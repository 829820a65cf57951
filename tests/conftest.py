import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests import vllm_envs

# `make test` has fetched everything; from here on no traffic leaves the machine.
os.environ["HF_HUB_OFFLINE"] = "1"
pytest_plugins = ["tests.browser"]

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark tests by the fixtures that they use, so that none slips into the quick selection."""
    markers = {"chromium": "browser", "vllm_env": "engine", "lab_build": "engine"}
    for item in items:
        for fixture in markers.keys() & set(item.fixturenames):
            item.add_marker(markers[fixture])


@pytest.fixture(scope="session", autouse=True)
def _own_folders(tmp_path_factory):
    """No test reads or writes the user's own runs."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPECVIZ_DATA", str(tmp_path_factory.mktemp("data")))
        patch.setenv("SPECVIZ_LAB", str(tmp_path_factory.mktemp("no-lab")))
        for name in ("SPECVIZ_API_KEY", "VLLM_API_KEY"):
            patch.delenv(name, raising=False)
        yield


@pytest.fixture(scope="session")
def lab_build():
    from tests.prepare import build_lab

    return build_lab()


@pytest.fixture(
    scope="session",
    params=[
        vllm_envs.NEWEST,
        *(pytest.param(v, marks=pytest.mark.matrix) for v in ("0.35", "0.32", "0.24")),
    ],
)
def vllm_env(request):
    return vllm_envs.vllm_env(request.param)


@pytest.fixture(scope="session")
def examples():
    """The folder of real recordings that ships with the project."""
    return Path(__file__).parent.parent / "traces"
