import re
import tomllib
from pathlib import Path

ROOT = Path(__file__).parent.parent.parent


def test_the_manual_lists_the_layers_that_import_linter_checks():
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]
    (layers,) = (one["layers"] for one in contracts["contracts"] if one["type"] == "layers")
    table = (ROOT / "docs/development.md").read_text().partition("| Layer |")[2].split("\n\n")[0]
    listed = [re.findall(r"`(\w+)`", row.split("|")[1]) for row in table.splitlines()[2:]]
    assert listed == [layer.split(" | ") for layer in layers]
