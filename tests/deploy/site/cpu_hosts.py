"""A vLLM plugin, for tests only, that lets a plain `vllm serve` and Ray's workers run on a CPU.

It names no platform. vLLM calls platform plugins before it looks at Triton, and before a Ray
worker asks for its device; general plugins come too late for both.
"""

import os
import runpy


def prepare():
    if os.environ.get("TRITON_INTERPRET") == "1":
        # By its file, since specviz is not importable on every host.
        runpy.run_path(os.environ["TEST_INTERPRETER_FILE"])["enable"]()
    from vllm.platforms.interface import Platform

    # Ray counts the GPUs that a node declares, whether or not it has any.
    Platform.ray_device_key = "GPU"
