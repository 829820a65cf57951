"""Alert rules for Prometheus and a dashboard for Grafana, over the watcher's series."""

from __future__ import annotations

import json
from typing import Any, NamedTuple

import yaml


def _rate(name: str, by: str, window: str = "$__rate_interval") -> str:
    return f"sum by ({by}) (rate(specviz_{name}_total[{window}]))"


def _length(by: str, slicing: str = "") -> str:
    return f"1 + {_rate(f'{slicing}accepted_tokens', by)} / {_rate(f'{slicing}rounds', by)}"


def _step(name: str) -> str:
    return f"{_rate(f'{name}_seconds', _ENGINE)} / {_rate('steps', _ENGINE)}"


def _speedup(window: str = "$__rate_interval") -> str:
    return " / ".join(_rate(f"{n}_seconds", _ENGINE, window) for n in ("baseline", "compared"))


class _Alert(NamedTuple):
    name: str
    expression: str
    lasting: str
    severity: str
    summary: str


class _Panel(NamedTuple):
    title: str
    query: str
    legend: str
    unit: str = "none"


_ENGINE, _NAMED = "server, engine", "{{server}} {{engine}}"
_WHERE = "{{ $labels.server }}, engine {{ $labels.engine }}"
# The watcher has already allowed for noise in the first two, so they fire at once.
_ALERTS = (
    _Alert(
        "SpecvizAcceptanceFell", "specviz_acceptance_fallen == 1", "0s", "warning",
        f"Acceptance fell on {_WHERE}"
        "{{ if $labels.label }}, mostly in the label {{ $labels.label }}{{ end }}.",
    ),
    _Alert(
        "SpecvizEngineUnlikePeers", "specviz_engine_unlike_peers == 1", "0s", "warning",
        f"{_WHERE} accepts less than its peers.",
    ),
    _Alert(
        "SpecvizSpeculationCosts", f"{_speedup('15m')} < 0.95", "15m", "warning",
        f"{_WHERE} would be faster with no speculation.",
    ),
    _Alert(
        "SpecvizServerDown", "specviz_up == 0", "2m", "critical",
        "{{ $labels.server }} does not answer the watcher.",
    ),
    _Alert(
        "SpecvizServerRestarted", "increase(specviz_restarts_total[10m]) > 0", "0s", "info",
        "{{ $labels.server }} restarted.",
    ),
    _Alert(
        "SpecvizDiskFull", "specviz_unwritten_windows > 0", "1m", "warning",
        "The watcher cannot write its folder.",
    ),
    _Alert(
        "SpecvizWatcherSilent", "absent(time() - specviz_last_poll_timestamp_seconds < 900)", "2m",
        "warning", "No watcher is running.",
    ),
)  # fmt: skip
_PANELS = (
    _Panel("Accepted length", _length(_ENGINE), _NAMED),
    _Panel("Acceptance has fallen", "specviz_acceptance_fallen", f"{_NAMED} {{{{label}}}}"),
    _Panel("Output tokens a second", _rate("output_tokens", _ENGINE), _NAMED),
    _Panel("Speedup over the baseline", _speedup(), _NAMED),
    _Panel("Accepted length by label", _length("label", "label_"), "{{label}}"),
    _Panel("Rounds a second by label", _rate("label_rounds", "label"), "{{label}}"),
    _Panel("Accepted length by batch size", _length("batch", "batch_"), "{{batch}}"),
    _Panel("Accepted length by context length", _length("context", "context_"), "{{context}}"),
    _Panel("Step time", _step("step"), _NAMED, "s"),
    _Panel("Draft time a step", _step("draft"), _NAMED, "s"),
    _Panel("Verify time a step", _step("verify"), _NAMED, "s"),
    _Panel("Servers that answer", "specviz_up", "{{server}}"),
)


def alert_rules() -> str:
    rules = [
        {
            "alert": alert.name,
            "expr": alert.expression,
            "for": alert.lasting,
            "labels": {"severity": alert.severity},
            "annotations": {"summary": alert.summary},
        }
        for alert in _ALERTS
    ]
    return yaml.safe_dump({"groups": [{"name": "specviz", "rules": rules}]}, sort_keys=False)


def dashboard() -> str:
    source = {"type": "prometheus", "uid": "${source}"}
    panels: list[dict[str, Any]] = [
        {
            "id": place + 1,
            "type": "timeseries",
            "title": panel.title,
            "datasource": source,
            "gridPos": {"x": 12 * (place % 2), "y": 8 * (place // 2), "w": 12, "h": 8},
            "fieldConfig": {"defaults": {"unit": panel.unit}, "overrides": []},
            "targets": [{"refId": "A", "expr": panel.query, "legendFormat": panel.legend}],
        }
        for place, panel in enumerate(_PANELS)
    ]
    chooser = {"name": "source", "label": "Prometheus", "type": "datasource", "query": "prometheus"}
    board = {
        "uid": "specviz",
        "title": "Speculative decoding",
        "schemaVersion": 39,
        "refresh": "30s",
        "time": {"from": "now-6h", "to": "now"},
        "templating": {"list": [chooser]},
        "panels": panels,
    }
    return json.dumps(board, indent=2) + "\n"
