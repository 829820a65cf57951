"""Reads YAML that a person wrote, without the surprises of YAML's own typing."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import yaml

from specviz.errors import InputError

_TAG = "tag:yaml.org,2002:"
_TYPED = {f"{_TAG}{kind}" for kind in ("bool", "int", "float")}


def parse_yaml(text: str, name: str, text_keys: Collection[str], max_values: int) -> Any:
    """A date stays text, and so does a value such as 1.10 or no under one of `text_keys`."""
    try:
        root = yaml.compose(text, yaml.SafeLoader)
        if root is None:
            return None
        _prepare(root, name, text_keys, max_values)
        return yaml.SafeLoader("").construct_document(root)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{name}{line}: {error.problem}. Write it as YAML or JSON.") from None
    except (yaml.YAMLError, ValueError, KeyError, IndexError, RecursionError) as error:
        raise InputError(f"{name} cannot be read: {error}. Write it as YAML or JSON.") from None


def _prepare(root: yaml.Node, name: str, text_keys: Collection[str], max_values: int) -> None:
    """Retype what is meant as text. Refuse a key given twice, of which YAML would drop the first,
    and aliases that multiply past `max_values`."""
    waiting = [root]
    for _ in range(max_values):
        if not waiting:
            return
        node = waiting.pop()
        if node.tag == f"{_TAG}timestamp":
            node.tag = f"{_TAG}str"
        if isinstance(node, yaml.SequenceNode):
            waiting += node.value
        elif isinstance(node, yaml.MappingNode):
            seen = set()
            for key, value in node.value:
                waiting += [key, value]
                if not isinstance(key, yaml.ScalarNode):
                    continue
                if key.value in seen:
                    where = f"{name}, line {key.start_mark.line + 1}"
                    raise InputError(f"{where}: `{key.value}` is given twice. Keep one.")
                seen.add(key.value)
                if key.value in text_keys and value.tag in _TYPED:
                    value.tag = f"{_TAG}str"
    raise InputError(f"{name} holds more than {max_values:,} values. Give a part of it.")
