"""What `vllm bench serve` prints, with the arguments that it echoes, or its keys as a list."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from specviz.errors import InputError
from specviz.importers import bench
from specviz.importers.formats.numerals import parse_number
from specviz.importers.formats.text import quoted
from specviz.importers.imported import Imported
from specviz.importers.pastes.pasted import Pasted
from specviz.importers.spec_config import scalar
from specviz.importers.tallies import numbered

MARKS = (
    "Namespace(", "Serving Benchmark", " requests:", "request concurrency", "(ms)", "(tok/s)",
    "(s):", "(RPS)", "Total input", "Total generated", "Acceptance ", "Drafts", "Draft tokens",
    "Accepted tokens", "Verified tokens", "Position ", "output_throughput", "mean_tpot_ms",
    "mean_ttft_ms", "spec_decode_",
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
        for figure in ("Mean", "Median", "P25", "P50", "P75", "P90", "P95", "P99", "P99.9")
        for metric in ("TTFT", "TPOT", "ITL", "E2EL")
    },
}
_POSITIONS = "spec_decode_per_position_acceptance_rates"
# People also copy the keys of the saved JSON into a Markdown list or table.
_LISTED = re.compile(
    rf"^(?:[-*+•|] {{1,8}})?({'|'.join(_KEYS.values())}|model_id|{_POSITIONS})"
    r" {0,80}[:|=] {0,80}(\[[^\]\n]{1,9000}\]|[^\s|]{1,300})",
    re.M,
)
_ARGUMENT = re.compile(
    r"[(,](model|tokenizer|backend|dataset_name|dataset_path|skip_chat_template|ignore_eos"
    r"|num_warmups|temperature|max_concurrency)=('[^']{0,300}'|[\w.]{1,30})(?=[,)])"
)
_TELLING = {"output_throughput", "mean_tpot_ms", "spec_decode_acceptance_length"}
_TELLING |= {"spec_decode_num_drafts", "spec_decode_acceptance_rate", "duration", "mean_ttft_ms"}


Result = dict[str, Any]


def read(pasted: Pasted) -> list[Imported]:
    printed, last_number = printed_results(pasted, {})
    runs = [bench.run_of(result, pasted.name, line) for line, result in printed or _listed(pasted)]
    if printed and not re.search(r"\.\d\d", last_number):
        runs[-1] = replace(runs[-1], notes=pasted.may_be_cut(last_number))
    return runs


def printed_results(
    pasted: Pasted, other_labels: dict[str, str]
) -> tuple[list[tuple[int, Result]], str]:
    """Return each result under the keys of vLLM's JSON, with its line; and the last number read.

    `other_labels` maps the labels of a tool that copies this layout to those keys.
    """
    keys, joined = _KEYS | other_labels, pasted.joined
    results: list[tuple[int, Result]] = []
    result: Result = {}
    last_number = ""
    for field in _field_pattern(keys).finditer(joined.text):
        line = joined.number_at(field.start())
        label = " ".join((field["label"] or "").split())
        key = keys.get(label, label)
        # The concurrency is printed before a run as well, where it must not go to the last one.
        opens = not key or key == "max_concurrency" or key in result
        if not results or (opens and not _TELLING.isdisjoint(result)):
            result = {}
            results.append((line, result))
            pasted.check_runs(len(results))
        if field["arguments"]:
            result |= _arguments(joined.text, field.end() - 1)
        elif key:
            last_number = field["number"]
            result[key] = _number(last_number, pasted.where(line))
    for _, result in results:
        # The console prints percentages where the JSON has fractions.
        result[_POSITIONS] = [percent / 100 for percent in numbered(result, "Position ")]
    return [found for found in results if not _TELLING.isdisjoint(found[1])], last_number


def _field_pattern(labels: Iterable[str]) -> re.Pattern[str]:
    wrapped = "|".join(r"\s{1,8}".join(map(re.escape, label.split())) for label in labels)
    return re.compile(
        r"(?P<arguments>Namespace\()|Serving\sBenchmark\sResult"
        rf"|(?P<label>{wrapped}|Position\s\d{{1,3}})\s{{0,8}}[:|][\s|]{{0,200}}"
        r"(?P<number>\d(?:[\d.,]{0,30}\d)?)(?![\d:-])"
    )


def _listed(pasted: Pasted) -> list[tuple[int, Result]]:
    results = []
    for line, fields in pasted.joined.records(_LISTED):
        if (_TELLING - {"duration"}).isdisjoint(fields):
            continue
        result: Result = {"model_id": fields.pop("model_id", "").strip("\"',")}
        result[_POSITIONS] = re.findall(r"[\d.e-]+", fields.pop(_POSITIONS, ""))
        for key, written in fields.items():
            if number := re.match(r"\d(?:[\d.,]*\d)?", written):
                result[key] = _number(number[0], pasted.where(line))
        results.append((line, result))
    pasted.check_runs(len(results))
    return results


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
