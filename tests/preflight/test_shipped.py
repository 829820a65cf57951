import json
import subprocess
import sys

import pytest

from specviz import catalogue, methods
from specviz.engine import preflight
from specviz.engine.spec import make_spec
from tests.preflight.made import (
    verdicts,
    vllm,
)


@pytest.mark.parametrize("version", ["0.23.1rc1.dev1120", "0.24.0", "0.32.0", "0.35.0", "0.36.0"])
def test_no_catalogue_entry_is_refused(version, tmp_path, monkeypatch):
    """The checkpoints are not read here, so this covers the runner and version of each entry."""
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    release = vllm(version).release
    for target in catalogue.targets() + catalogue.cpu_targets():
        for method in target.methods:
            found = preflight.check(make_spec(**target.settings(method)), vllm(version))
            too_old = release < catalogue.oldest_vllm(method) and "dev" not in version
            errors = [verdict for verdict in verdicts(found) if "error" in verdict]
            assert errors == (["version error"] if too_old else []), (target.name, method)


def test_the_miniatures_pass_and_fail_under_each_others_methods(lab_build):
    entries = json.loads((lab_build / "manifest.json").read_text())["methods"]
    assert len(entries) == 5

    def located(name):
        return str(lab_build / name) if name and (lab_build / name).is_dir() else name

    for method, entry in entries.items():
        fields = {"model": located(entry["target"]), "draft": located(entry["draft"])}
        fields |= {"n": entry["n"], "flags": ["--max-model-len", "1024"]}
        assert preflight.check(make_spec(method=method, **fields), vllm("0.32.0")) == [], method
        if methods.describe(method).needs_draft:
            for other in {"eagle3", "dflash", "dspark"} - {method}:
                found = preflight.check(make_spec(method=other, **fields))
                assert verdicts(found) == ["architecture error"]


def test_nothing_heavy_is_imported():
    code = (
        "import sys; from specviz.engine import preflight, spec;"
        "assert preflight.check(spec.make_spec(model='a/b'));"
        "print(*{'vllm', 'torch', 'transformers', 'pandas', 'pyarrow'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout.strip() == ""
