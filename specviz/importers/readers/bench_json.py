"""What `vllm bench serve --save-result` writes: one result, several appended, or a sweep's."""

from __future__ import annotations

from dataclasses import replace

from specviz.importers import bench
from specviz.importers.imported import Imported
from specviz.importers.pastes import json_values
from specviz.importers.pastes.json_values import Record
from specviz.importers.pastes.pasted import Pasted

_KEYS = ("output_throughput", "mean_tpot_ms", "spec_decode_acceptance_length")
MARKS = _KEYS
_CUT = "This is not whole JSON, so only the fields that are complete were read."


def read(pasted: Pasted) -> list[Imported]:
    whole = json_values.objects(pasted, _is_result)
    found = whole or json_values.loose_objects(pasted, _is_result)
    pasted.check_runs(len(found))
    runs = [bench.run_of(result, pasted.name, line) for line, result in found]
    return runs if whole else [replace(run, notes=(_CUT,)) for run in runs]


def _is_result(record: Record) -> bool:
    return any(isinstance(record.get(key), int | float | str) for key in _KEYS)
