"""What `vllm bench serve` prints, with the arguments that it echoes before it."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

from specviz.errors import InputError
from specviz.importers import bench
from specviz.importers.imported import Imported
from specviz.importers.numerals import parse_number
from specviz.importers.pasted import Pasted
from specviz.importers.spec_config import scalar
from specviz.importers.text import quoted

MARKS = (
    "Namespace(", "Serving Benchmark", " requests:", "request concurrency", "(ms)", "(tok/s)",
    "(s):", "(RPS)", "Total input", "Total generated", "Acceptance ", "Drafts", "Draft tokens",
    "Accepted tokens", "Verified tokens", "Position ",
)  # fmt: skip

_KEYS = {
    "Successful requests": "completed",
    "Failed requests": "failed",
    "Maximum request concurrency": "max_concurrency",
    "Request rate configured (RPS)": "request_rate",
    "Benchmark duration (s)": "duration",
    "Total input tokens": "total_input_tokens",
    "Total generated tokens": "total_output_tokens",
    "Output token throughput (tok/s)": "output_throughput",
    "Acceptance rate (%)": "spec_decode_acceptance_rate",
    "Acceptance length": "spec_decode_acceptance_length",
    "Drafts": "spec_decode_num_drafts",
    "Draft tokens": "spec_decode_draft_tokens",
    "Accepted tokens": "spec_decode_accepted_tokens",
    "Verified tokens": "spec_decode_verified_tokens",
    **{
        f"{figure} {metric} (ms)": f"{figure}_{metric}_ms".lower()
        for figure in ("Mean", "Median", "P99")
        for metric in ("TTFT", "TPOT", "ITL", "E2EL")
    },
}
_LABELS = "|".join(r"\s{1,8}".join(map(re.escape, label.split())) for label in _KEYS)
_FIELD = re.compile(
    r"(?P<arguments>Namespace\()|(?P<heading>Serving\sBenchmark\sResult)"
    rf"|(?P<label>{_LABELS}|Position\s\d{{1,3}})\s{{0,8}}[:|][\s|]{{0,200}}"
    r"(?P<number>\d(?:[\d.,]{0,30}\d)?)(?![\d:-])"
)
_ARGUMENT = re.compile(
    r"[(,](model|tokenizer|backend|dataset_name|dataset_path|skip_chat_template|ignore_eos"
    r"|num_warmups|temperature|max_concurrency)=('[^']{0,300}'|[\w.]{1,30})(?=[,)])"
)
_TELLING = {"output_throughput", "mean_tpot_ms", "spec_decode_acceptance_length"}
_TELLING |= {"spec_decode_num_drafts", "spec_decode_acceptance_rate", "duration", "mean_ttft_ms"}


def read(pasted: Pasted) -> list[Imported]:
    joined, results = pasted.joined, list[tuple[int, dict[str, Any]]]()
    result, last = dict[str, Any](), ""
    for field in _FIELD.finditer(joined.text):
        line, label = joined.number_at(field.start()), " ".join((field["label"] or "").split())
        key = _KEYS.get(label, label)
        # The concurrency is printed before a run as well, where it must not go to the last one.
        opens = not key or key == "max_concurrency" or key in result
        if not results or (opens and not _TELLING.isdisjoint(result)):
            results.append((line, result := {}))
            pasted.check_runs(len(results))
        if field["arguments"]:
            result |= _arguments(joined.text, field.end() - 1)
        elif key:
            result[key] = _number(field["number"], pasted.where(line))
            last = field["number"]
    runs = [
        bench.run_of(_with_positions(result), pasted.name, line)
        for line, result in results
        if not _TELLING.isdisjoint(result)
    ]
    if runs and not re.search(r"\.\d\d", last):
        runs[-1] = replace(runs[-1], notes=pasted.may_be_cut(last))
    return runs


def _arguments(text: str, start: int) -> dict[str, Any]:
    rest = text[start : start + 20_000]
    echoed = "".join(re.split(r"\)\n|Namespace\(", rest, maxsplit=1)[0].split()) + ")"
    found = {name: scalar(value) for name, value in _ARGUMENT.findall(echoed)}
    if "dataset_name" not in found:
        return {}
    return found | {"model_id": found.get("model"), "tokenizer_id": found.get("tokenizer")}


def _number(text: str, where: str) -> float:
    try:
        return parse_number(text, ".")
    except ValueError:
        raise InputError(f"{where}: {quoted(text)} is not a number. Correct it.") from None


def _with_positions(result: dict[str, Any]) -> dict[str, Any]:
    """The console prints percentages where the JSON has fractions."""
    shares: list[float] = []
    while (percent := result.get(f"Position {len(shares)}")) is not None:
        shares.append(percent / 100)
    return result | {"spec_decode_per_position_acceptance_rates": shares}
