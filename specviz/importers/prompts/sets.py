"""Reads a set of prompts, telling its kind from its content."""

from __future__ import annotations

import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from importlib import resources
from itertools import islice
from pathlib import Path
from typing import Any

from specviz.errors import InputError
from specviz.importers.formats.packing import is_parquet, is_trace_file, unpack
from specviz.importers.formats.structured import (
    Located,
    data_frame_rows,
    json_records,
    parquet_records,
)
from specviz.importers.formats.tables import Table, find_table
from specviz.importers.formats.text import MIB, check_size, decode, key_of, read_file
from specviz.importers.formats.yaml_text import parse_yaml
from specviz.importers.prompts.recorded import prompts_of
from specviz.importers.prompts.records import KNOWN_KEYS, PROMPT_KEYS, LeftOut, prompt_from
from specviz.prompts import Prompt
from specviz.trace.file import parse_trace

BUILTIN = "builtin"
# The usual ShareGPT file is about 650 MiB.
MAX_BYTES = 1024 * MIB
MAX_RECORDS = 500_000
MAX_YAML_BYTES = 4 * MIB

_SUFFIX = re.compile(
    r"(?:\.(jsonl?|ndjson|csv|tsv|txt|md|ya?ml|parquet|specviz))?(?:\.(?:gz|xz|bz2|zip))?\Z",
    re.IGNORECASE,
)
_JSON_START = re.compile(r"""^[^\S\n]*(?:\{\s*["'}]|\[\s*[\[{"\]])""", re.MULTILINE)
_YAML_START = re.compile(r"(?:\s*+(?:#.*+|---))*+\s*+(?:prompts:\s+- |- [a-z_]{1,30}: )")
_BLOCK_RULE = re.compile(r"^-{3,}[ \t]*$", re.MULTILINE)
_LIST_KEYS = ("prompts", "questions", "data", "rows")


@dataclass(frozen=True)
class PromptSet:
    name: str
    prompts: list[Prompt]
    notes: list[str] = field(default_factory=list)


def read_prompt_set(source: str | Path) -> PromptSet:
    """Read the prompts in a file, or the shipped set when `source` is "builtin"."""
    if str(source) == BUILTIN:
        shipped = resources.files("specviz.importers.prompts") / "builtin_prompts.jsonl"
        return parse_prompt_set(shipped.read_bytes(), BUILTIN)
    return parse_prompt_set(read_file(Path(source), MAX_BYTES), str(source))


def parse_prompt_set(data: bytes, name: str) -> PromptSet:
    notes: list[str] = []
    left_out = LeftOut()
    if is_trace_file(io.BytesIO(data)):
        prompts = prompts_of(parse_trace(io.BytesIO(data), name), name, left_out.counts)
    else:
        found = (prompt_from(one, where, left_out) for where, one in _records(data, name, notes))
        prompts = [prompt for prompt in found if prompt]
    if not prompts:
        fix = " ".join(left_out.notes()) or 'Write one a line, or {"prompt": "..."}.'
        raise InputError(f"{name} holds no prompts. {fix}")
    notes += _notes_on_requests(prompts)
    set_name = _SUFFIX.sub("", Path(name).name, count=1) or name
    return PromptSet(set_name, prompts, [*notes, *left_out.notes()])


def _notes_on_requests(prompts: list[Prompt]) -> Iterator[str]:
    if own := sum(bool(prompt.settings) for prompt in prompts):
        yield f"Sent as logged, with their own history and sampling: {own:,}."
    if endless := sum(prompt.settings.get("max_tokens", 1) is None for prompt in prompts):
        yield f"With no max_tokens of their own, and so no limit but --max-tokens: {endless:,}."
    if as_ids := sum(bool(prompt.token_ids) for prompt in prompts):
        yield f"Sent as token ids, which fit only a model with the same tokenizer: {as_ids:,}."


def _records(data: bytes, name: str, notes: list[str]) -> Iterable[Located]:
    data = unpack(data, name, MAX_BYTES)
    if is_parquet(data):
        return parquet_records(
            data, name, lambda key: key_of(key) in KNOWN_KEYS, MAX_BYTES, MAX_RECORDS
        )
    text = decode(data, name, notes)
    if text.startswith("version https://git-lfs"):
        raise InputError(f"{name} is a Git LFS pointer. Run `git lfs pull` to fetch the data.")
    if _holds_too_many(text, name):
        raise InputError(f"{name} holds more than {MAX_RECORDS:,} prompts. Give a part of it.")
    return _text_records(text, name, notes)


def _holds_too_many(text: str, name: str) -> bool:
    """Count the records, which is many times faster than making prompts of them."""
    if text.count("\n") + text.count(",") < MAX_RECORDS:
        return False
    if text.startswith('{"') and text.count('\n{"') >= MAX_RECORDS:
        return True
    return any(islice(_text_records(text, name, []), MAX_RECORDS, None))


def _text_records(text: str, name: str, notes: list[str]) -> Iterable[Located]:
    named = _SUFFIX.search(name)
    suffix = (named[1] or "").lower() if named else ""
    if suffix in ("yaml", "yml") or (not suffix and _YAML_START.match(text)):
        return _unwrapped(_yaml_records(text, name))
    start = _json_start(text, may_have_title=suffix not in ("csv", "tsv"))
    if start is not None:
        return _unwrapped(json_records(text, name, start))
    table = find_table(text, name, _header_score)
    if table and (suffix in ("csv", "tsv") or _is_plainly_a_table(table, text)):
        if table.header_line > 1:
            notes.append(f"Read as a table from its header on line {table.header_line}.")
        return _table_records(table)
    if text.strip() and suffix in ("csv", "tsv"):
        raise InputError(
            f"{name}, line 1: no column is named `prompt`. Add that header, "
            "or rename the file to .txt to send each line whole."
        )
    if "json" in suffix:
        return json_records(text, name)
    return _plain_records(text, name, notes)


def _json_start(text: str, may_have_title: bool) -> int | None:
    """Return the offset at which JSON begins, or None. It may stand under a title, if it has a key
    that holds prompts."""
    match = _JSON_START.search(text, 0, 4096)
    if match is None:
        return None
    title = text[: match.start()].strip()
    keys = re.findall(r'"([^"\n]{1,30})"\s*:', text[match.start() : match.start() + 4096])
    holds_prompts = any(key_of(key) in PROMPT_KEYS for key in keys)
    is_title = holds_prompts and title.count("\n") < 5 and not _BLOCK_RULE.search(text)
    return match.start() if not title or (may_have_title and is_title) else None


def _yaml_records(text: str, name: str) -> Iterator[Located]:
    check_size(len(text), f"{name}, as YAML,", MAX_YAML_BYTES)
    document = parse_yaml(text, name, PROMPT_KEYS, MAX_RECORDS)
    if isinstance(document, list):
        yield from _numbered(name, document)
    elif document is not None:
        yield name, document


def _unwrapped(records: Iterable[Located]) -> Iterator[Located]:
    """Replace a record that only holds other records, as {"data": [...]} does, by those."""
    for where, record in records:
        if isinstance(record, dict):
            inner = data_frame_rows(record) or _inner_records(record)
            if inner is not None:
                yield from _numbered(where, inner)
                continue
        yield where, record


def _inner_records(record: dict[Any, Any]) -> list[Any] | None:
    fields = {key_of(key): value for key, value in record.items()}
    if any(key in PROMPT_KEYS and key not in _LIST_KEYS for key in fields):
        return None
    return next((fields[key] for key in _LIST_KEYS if isinstance(fields.get(key), list)), None)


def _numbered(where: str, records: list[Any]) -> Iterator[Located]:
    return ((f"{where}, item {number}", record) for number, record in enumerate(records, start=1))


def _header_score(cells: list[str]) -> int:
    keys = [key_of(cell) for cell in cells]
    # A lone "Prompts" is more often a title than a header.
    if not any(key in PROMPT_KEYS and key != "prompts" for key in keys):
        return 0
    return sum(key in KNOWN_KEYS for key in keys)


def _is_plainly_a_table(table: Table, text: str) -> bool:
    """Tells a header from a plain prompt such as "Question, for you: why is the sky blue?"."""
    if len(table.header) == 1:
        above = text[: len(text) - len(table.body)].strip()
        return "\n" not in above and table.header[0].isalpha()
    short_names = all(re.fullmatch(r"[\w.-]*( [\w.-]+)?", label) for label in table.header)
    return short_names or _header_score(table.header) > 1


def _table_records(table: Table) -> Iterator[Located]:
    keys = [key for key in map(key_of, table.header) if key in KNOWN_KEYS]
    if twice := [key for key, count in Counter(keys).items() if count > 1]:
        raise InputError(
            f"{table.name}, line {table.header_line}: two columns are named `{twice[0]}`. "
            "Rename one."
        )
    for line, cells in table.rows():
        # A prompt of several lines, such as a code stub, keeps its own white space.
        values = [cell if "\n" in cell else cell.strip() for cell in cells]
        yield f"{table.name}, line {line}", dict(zip(table.header, values, strict=True))


def _plain_records(text: str, name: str, notes: list[str]) -> Iterator[Located]:
    if _BLOCK_RULE.search(text):
        notes.append("Read as plain text, with a line of --- between prompts.")
        pieces: Iterable[str] = _BLOCK_RULE.split(text)
    else:
        notes.append("Read as plain text, one prompt a line.")
        pieces = (match[0] for match in re.finditer(r"[^\n]+", text))
    return ((name, piece.strip()) for piece in pieces if piece.strip())
