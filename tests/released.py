"""The first release, taken from git's history, to try against this one."""

import io
import os
import subprocess
import sys
import tarfile

import pytest

from scripts.setup import ROOT

COMMIT = "821b0dd"


def released_command(folder):
    """Unpacks it in `folder`. Returns its `specviz` command, and the environment for that."""
    archive = subprocess.run(["git", "archive", COMMIT, "specviz"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"this checkout's history lacks {COMMIT}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return [sys.executable, "-P", "-m", "specviz"], os.environ | {"PYTHONPATH": str(folder)}
