"""Each alert rule fires when it should, and only then, under Prometheus' own rule tester."""

import os
import shutil
import subprocess

import pytest
import yaml

from specviz.engine.watch.monitoring import alert_rules

ENGINE = '{server="a",engine="0"}'
HEALTHY = {
    'specviz_acceptance_fallen{server="a",engine="0"}': "0x60",
    f"specviz_engine_unlike_peers{ENGINE}": "0x60",
    f"specviz_baseline_seconds_total{ENGINE}": "0+90x60",
    f"specviz_compared_seconds_total{ENGINE}": "0+60x60",
    # One missed poll is no outage.
    'specviz_up{server="a"}': "1x58 0 1",
    'specviz_restarts_total{server="a"}': "1x60",
    "specviz_unwritten_windows": "0x60",
    "specviz_last_poll_timestamp_seconds": "0+60x60",
}
FAULTS = {
    "SpecvizAcceptanceFell": (0, "0x58 1 1"),
    "SpecvizEngineUnlikePeers": (1, "0x58 1 1"),
    "SpecvizSpeculationCosts": (2, "0+50x60"),
    "SpecvizServerDown": (4, "1x50 0x10"),
    "SpecvizServerRestarted": (5, "1x55 2x5"),
    "SpecvizDiskFull": (6, "0x50 3x10"),
    "SpecvizWatcherSilent": (7, "0x60"),
}


def case(alert):
    series = dict(HEALTHY)
    if alert:
        place, values = FAULTS[alert]
        series[list(HEALTHY)[place]] = values
    firing = [{"labels": f'{{alertname="{alert}"}}', "value": 1}] if alert else []
    check = {"expr": 'count by (alertname) (ALERTS{alertstate="firing"})', "eval_time": "60m"}
    return {
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in series.items()],
        "promql_expr_test": [check | {"exp_samples": firing}],
    }


def test_each_rule_fires_for_its_fault_alone(tmp_path):
    if not shutil.which("promtool") and not os.environ.get("CI"):
        pytest.skip("no promtool on PATH")
    rules = yaml.safe_load(alert_rules())["groups"][0]["rules"]
    assert [rule["alert"] for rule in rules] == list(FAULTS)
    (tmp_path / "rules.yml").write_text(alert_rules())
    tests = {"rule_files": ["rules.yml"], "tests": [case(alert) for alert in [None, *FAULTS]]}
    (tmp_path / "tests.yml").write_text(yaml.safe_dump(tests))
    subprocess.run(["promtool", "test", "rules", "tests.yml"], cwd=tmp_path, check=True)
