"""What `make setup` decides. The installs themselves are run by .ci/run."""

import subprocess

import pytest

from scripts import setup
from specviz.engine import installation
from tests.vllm_envs import new_requirements


@pytest.fixture
def provide(tmp_path, monkeypatch):
    def run(found=None, gpu=None, fails=False):
        installs = []

        def install(python):
            installs.append(python)
            if fails:
                raise subprocess.CalledProcessError(1, "pip")

        monkeypatch.setattr(installation, "find", lambda: found)
        monkeypatch.setattr(installation, "gpu_vendor", lambda: gpu)
        monkeypatch.setattr(setup, "install_cpu_engine", install)
        monkeypatch.setattr(setup.platform, "machine", lambda: "x86_64")
        return setup.provide_engine(tmp_path / "bin" / "python"), len(installs)

    return run


def test_an_installed_vllm_is_used_and_never_replaced(provide):
    said, installs = provide(installation.Installation("/opt/venv/bin/python", "0.24.0"), "amd")
    assert (said, installs) == ("Engine: vLLM 0.24.0 in /opt/venv/bin/python", 0)


@pytest.mark.parametrize(("gpu", "advice"), [("amd", "ROCm image"), ("nvidia", "pip install vllm")])
def test_with_a_gpu_and_no_vllm_it_says_how_to_get_the_right_build(provide, gpu, advice):
    said, installs = provide(gpu=gpu)
    assert advice in said
    assert ("viewer" in said, installs) == (True, 0)


def test_a_cpu_install_that_failed_halfway_is_tried_again(provide):
    assert "viewer" in provide(fails=True)[0]
    half = installation.Installation("python", "0.32.0+cpu")
    assert provide(found=half)[1] == 1
    assert provide(found=half)[1] == 0


def test_a_new_vllm_gets_the_common_requirements_that_the_cpu_build_lacks():
    declared = [
        "Py_CPUinfo",
        "newjson<4,>=3",
        "transformers>=5.18",
        "xgrammar==0.2.9",
        'six; python_version < "3"',
        "torch==2.14.0",
        "flashinfer-python==0.7",
    ]
    installed = {"py-cpuinfo": "9", "transformers": "5.1", "xgrammar": "0.2.8", "torch": "2.13"}
    assert new_requirements(declared, installed) == ["newjson<4,>=3", "transformers>=5.18"]
