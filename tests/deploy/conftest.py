import subprocess

import pytest

from tests.vllm_envs.bare import PIP, build_wheel


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """A folder with specviz's wheel and none of its dependencies, as the Dockerfile adds it."""
    folder = tmp_path_factory.mktemp("installed")
    wheel = build_wheel(tmp_path_factory.mktemp("wheel"))
    subprocess.run([*PIP, "install", "--no-deps", "--no-index", "-t", folder, wheel], check=True)
    return folder
