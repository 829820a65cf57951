"""What a server's log says of its set-up, and the lines in it that bear on speculation."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

from specviz.importers import spec_config
from specviz.importers.imported import Notice, Topic
from specviz.importers.logs.backends import NAMES_A_BACKEND, backends_in
from specviz.importers.pastes.lines import Joined, Line
from specviz.importers.spec_config import Config
from specviz.importers.tallies import amount, whole
from specviz.redaction import model_name

MAX_NOTICES = 20

_VERSION = r"\d{1,2}\.\d{1,3}\.\d{1,3}(?:(?:rc|\.dev|\.post)\d{1,8}){0,2}(?:\+[a-z0-9.]{1,40})?"
# These are matched against squeezed text.
_TEXTS = {
    "vllm_version": rf"LLMengine\(v({_VERSION})\)",
    "dtype": r",dtype=torch\.(\w{1,20}),",
    "quantization": r",quantization=(?!None)([\w-]{1,40}),",
    "device_type": r",device_config=(\w{1,10}),",
    "architecture": r"(gfx9(?:0a|\d\d)|gfx1\d{3})",
    "graph_mode": r"'cudagraph_mode':<CUDAGraphMode\.([A-Z_]{1,30}):",
}
_NUMBERS = {
    "tensor_parallel_size": r",tensor_parallel_size=(\d{1,4}),",
    "pipeline_parallel_size": r",pipeline_parallel_size=(\d{1,4}),",
    "data_parallel_size": r",data_parallel_size=(\d{1,4}),",
    "max_model_len": r",max_seq_len=(\d{1,10}),",
    "max_num_seqs": r"'max_num_seqs':(\d{1,10})[,}]",
    "kv_cache_tokens": r"KVcachesize:([\d,]{1,20})tokens",
}
_SWITCHES = {
    "prefix_caching": r"enable_prefix_caching(?:=|':)(True|False)",
    "async_scheduling": r"Asynchronousschedulingis(enabled|disabled)",
}
_MODEL = r"""(?:withconfig:model=|[{,]'model':)['"]([^'"]{1,300})['"]"""
_RUNNING = re.compile(
    r"SpeculativeConfig\((?:method='(\w{1,60})',)?(?:draft_)?model=(None|'[^']{1,300}'),"
    r"num_spec_tokens=(\d{1,4})\)"
)
_ROCM = re.compile(r"detectedplatformrocm|ROCM_(?:ATTN|AITER)|\+rocm|\[aiter\]|HSA_STATUS|\bgfx9")
_NEW_GRAPH_MODE = re.compile(
    r"(?:settingcudagraph_mode(?:=|to)|Overridingcudagraph_mode(?:from)?[A-Z_]{0,30}to)"
    r"(FULL_AND_PIECEWISE|FULL_DECODE_ONLY|PIECEWISE|FULL|NONE)"
)
_TOPICS: dict[Topic, re.Pattern[str]] = {
    "graph_downgrade": re.compile(
        r"settingcudagraph_mode(?:=|to)(?:PIECEWISE|NONE)|Overridingcudagraph_mode"
        r"|runningthedrafteagerly"
    ),
    "attention_backend": NAMES_A_BACKEND,
    "kv_cache": re.compile(r"KVcachesize:"),
    "kv_padding": re.compile(r"paddinglayers,maywasteatmost"),
    "sampling_override": re.compile(r"samplingparametershavebeenoverridden"),
    "skipped_weights": re.compile(
        r"weightswerenotinitialized|Skippingweight|notfoundinparams_dict|skiploading"
    ),
    "memory_fault": re.compile(r"Memoryaccessfault|illegalmemoryaccess|MEMORY_APERTURE_VIOLATION"),
}
_ERROR = re.compile(r"(?:[\w.]{1,80}\.)?[A-Z]\w{0,60}(?:Error|Exception): ")
_ON_SPECULATION = re.compile(r"[Ss]pec[-_ ]?[Dd]ecod|[Ss]peculat|[Dd]raft|MTP|EAGLE")
_OWN_LINE = re.compile(r"INFO:|Memory access fault|Traceback|Loading |Capturing |\[")
_WRAPPED_LINES = 8


def setup_of(lines: Sequence[Line]) -> dict[str, Any]:
    """Return the fields of an `Imported` that a server's start gives. Only named facts are taken,
    so no API key can come with them."""
    joined = Joined(lines, squeezed=True)
    text = joined.text
    asked, running = _asked_config(text), _RUNNING.search(text)
    config = asked | (_running_config(running) if running else {})
    target = _target(text)
    resolved = _resolved(text) | _facts_at_line_ends(lines)
    backends = backends_in(text)
    facts = spec_config.facts_of(config, target, resolved.get("draft_architecture"))
    if not config and "speculative_config=None," in text:
        facts |= {"method": "baseline", "num_speculative_tokens": 0}
    if not facts["draft_model"]:
        resolved.pop("draft_architecture", None)
    if facts["method"] in ("baseline", "ngram"):
        resolved.pop("draft_max_model_len", None)
        backends.pop("draft_attention_backend", None)
    return facts | {
        "model": target,
        "hardware": _first(r"AMD_?Instinct_?(MI\d{3}[AX]?)", text),
        "resolved": resolved | spec_config.resolved_by(config) | backends,
        "notices": _notices(joined, lines),
    }


def _first(pattern: str, text: str) -> str | None:
    found = re.search(pattern, text)
    return found[1] if found else None


def _target(text: str) -> str | None:
    name = _first(r"""withconfig:model=['"]([^'"]{1,300})['"]""", text)
    arguments = text.partition("non-defaultargs:")[2].partition("'speculative_config'")[0]
    name = name or _first(_MODEL, arguments[:20_000])
    return name and model_name(name)


def _asked_config(text: str) -> Config:
    found = re.search(r"speculative_config(?:':|=)\{", text)
    if found is None:
        return {}
    try:
        return spec_config.parse_config(spec_config.braced(text, found.end() - 1))[0]
    except ValueError:
        return {}


def _running_config(found: re.Match[str]) -> Config:
    config = {
        "method": found[1],
        "model": spec_config.scalar(found[2]),
        "num_speculative_tokens": int(found[3]),
    }
    return {key: value for key, value in config.items() if value is not None}


def _resolved(text: str) -> dict[str, Any]:
    """Return the engine's settings that the log gives, under the keys of `Imported.resolved`."""
    found: dict[str, Any] = {name: _first(pattern, text) for name, pattern in _TEXTS.items()}
    for name, pattern in _NUMBERS.items():
        found[name] = whole((_first(pattern, text) or "").replace(",", ""))
    for name, pattern in _SWITCHES.items():
        if word := _first(pattern, text):
            found[name] = word in ("True", "enabled")
    found["weights_gib"] = amount(_first(r"Modelloadingtook([\d.]{1,12})Gi?B", text))
    # From 0.35 the V2 runner no longer names itself, but only it words its loading so.
    if "UsingV2ModelRunner" in text or "Loadingmodelfromscratch" in text:
        found["runner"] = "V2"
    if changed_modes := _NEW_GRAPH_MODE.findall(text):
        found["graph_mode"] = changed_modes[-1]
    if found["device_type"] in (None, "cuda") and _ROCM.search(text):
        found["device_type"] = "rocm"
    if sampling := _first(r"overriddenby[^{}]{0,80}(\{[^{}]{0,400}\})", text):
        pairs = re.findall(r"'(temperature|top_k|top_p)':(\d{1,9}(?:\.\d{1,9})?)", sampling)
        found["default_sampling"] = {key: float(value) for key, value in pairs}
    return {name: value for name, value in found.items() if value is not None}


def _facts_at_line_ends(lines: Sequence[Line]) -> dict[str, Any]:
    """Return the facts that need the text's line ends, since nothing else follows their values.
    vLLM logs each for the target first, and then for the drafter."""
    text, found = Joined(lines).text, dict[str, Any]()
    if version := _first(rf"(?:server|█)\s+version\s({_VERSION})\n", text):
        found["vllm_version"] = version
    architectures = re.findall(r"Resolved\sarchitecture:\s(\w{1,80})\n", text)
    lengths = re.findall(r"Using\smax\smodel\slen\s(\d{1,10})\n", text)
    lowered = re.findall(r"Overriding draft model max model len from \d+ to (\d{1,10})\n", text)
    if len(architectures) > 1:
        found["draft_architecture"] = architectures[1]
    if draft_length := lowered or lengths[1:]:
        found["draft_max_model_len"] = int(draft_length[0])
    return found


def _notices(joined: Joined, lines: Sequence[Line]) -> tuple[Notice, ...]:
    kept: dict[Topic, dict[str, Notice]] = {}
    taken = set()
    for topic, index in _marked(joined, lines):
        of_topic = kept.setdefault(topic, {})
        if len(of_topic) < MAX_NOTICES:
            first, text = _message(lines, index)
            if first not in taken:
                of_topic.setdefault(text, Notice(topic, lines[first].number, text))
                taken.add(first)
    every = (notice for of_topic in kept.values() for notice in of_topic.values())
    return tuple(sorted(every, key=lambda notice: notice.line))


def _marked(joined: Joined, lines: Sequence[Line]) -> Iterator[tuple[Topic, int]]:
    for topic, pattern in _TOPICS.items():
        for index in dict.fromkeys(
            joined.index_at(m.start()) for m in pattern.finditer(joined.text)
        ):
            yield topic, index
    for index, line in enumerate(lines):
        if line.level == "WARNING" and _ON_SPECULATION.search(line.text):
            yield "speculation_warning", index
        elif _ERROR.match(line.text):
            yield "error", index


def _message(lines: Sequence[Line], index: int) -> tuple[int, str]:
    """Return the index at which a line's message starts, and its text, joined if it was wrapped."""
    first = last = index
    while index - first < _WRAPPED_LINES and _goes_on(lines, first):
        first -= 1
    if not lines[first].level:
        first = index
    while lines[first].level and last - first < _WRAPPED_LINES and _goes_on(lines, last + 1):
        last += 1
    return first, " ".join(line.text[:4000] for line in lines[first : last + 1])


def _goes_on(lines: Sequence[Line], index: int) -> bool:
    """Return whether a line is the rest of the line before it."""
    if not 0 < index < len(lines):
        return False
    line = lines[index]
    own = line.level or line.process or _ERROR.match(line.text) or _OWN_LINE.match(line.text)
    return not own and line.number == lines[index - 1].number + 1
