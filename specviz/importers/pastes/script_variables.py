"""Fills in the variables of a shell script, Dockerfile, Compose file or Kubernetes manifest from
the values and defaults that the file itself gives. Nothing is run, and no environment is read."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from specviz.importers.pastes.lines import Line

_MOST_ADDED_CHARACTERS = 1_000_000

_REFERENCE = re.compile(
    r"\${1,2}(?:(?P<bare>\w{1,80})|\((?P<kubernetes>[A-Z_\d]{1,80})\)|\{(?P<braced>\w{1,80})"
    r"(?::?(?P<operator>[-=+?])(?P<word>(?:[^{}]|\{[^{}]{0,2000}+\}){0,2000}+))?\})"
)
# In '{"n": '"$N"'}' the quotes only step out of the string, to let the variable in.
_SPLICED = re.compile(r"""'"?(\$\w{1,80}|\$\{[^{}]{1,200}\})"?'""")
_VALUE = r"""("(?:[^"\\\n]|\\.){0,4000}+"|'[^'\n]{0,4000}+'|[^\s;"'()]{1,4000}+)"""
_ASSIGNMENT = re.compile(rf"""(?<![^\s;"'(])([A-Za-z_]\w{{0,80}})={_VALUE}""")
_YAML_SETTING = re.compile(
    rf"^ *(?:- name: )?([A-Z_][A-Z_\d]{{0,80}})(?:\n *value)?: +{_VALUE}", re.M
)
_ARGUMENT = re.compile(r"\$\{?(?:\d|OPTARG)")
_OPENS = re.compile(r"^case\b|^(?!elif).{0,400}\bthen\b")
_CLOSES = re.compile(r"(?:^|; ?)(?:fi|esac)\b")
_ENDS_BRANCH = re.compile(r"^(?:else|elif)\b|;;$")


def expanded(lines: Sequence[Line]) -> list[Line]:
    """Return the lines with each variable replaced. One with no certain value stays as written."""
    if not any("$" in line.text for line in lines):
        return list(lines)
    script = _Script("\n".join(line.text for line in lines))
    return [line._replace(text=script.expand_line(line.text)) for line in lines]


def _assignments(pattern: re.Pattern[str], text: str) -> Iterator[tuple[str, str]]:
    for name, value in pattern.findall(text):
        if "$(" in value or value.endswith("$"):
            # What a command prints is unknown, and replaces any earlier value.
            yield name, f"${name}"
        elif not _ARGUMENT.search(value):
            # A script's own arguments are unknown too, but there its default stands.
            yield name, _unquoted(value)


def _unquoted(value: str) -> str:
    if len(value) > 1 and value[0] == value[-1] and value[0] in "\"'":
        return value[1:-1].replace('\\"', '"')
    return value


class _Script:
    """What is known of the variables, as the lines are read in order."""

    def __init__(self, text: str) -> None:
        self._certain = {"HOME": "~"}
        self._in_branch: dict[str, str] = {}
        self._depth = 0
        self._room = _MOST_ADDED_CHARACTERS
        # Compose and Kubernetes may set a variable below the command that uses it.
        self._anywhere: defaultdict[str, set[str]] = defaultdict(set)
        for pattern in (_ASSIGNMENT, _YAML_SETTING):
            for name, value in _assignments(pattern, text):
                if value and "$" not in value:
                    self._anywhere[name].add(value)

    def expand_line(self, text: str) -> str:
        command = text.strip()
        self._depth += bool(_OPENS.match(command))
        if _ENDS_BRANCH.match(command):
            self._in_branch.clear()
        text = _REFERENCE.sub(self._value, _SPLICED.sub(r"\1", text))
        conditional = self._depth > 0 or "&&" in text or "||" in text
        for name, value in _assignments(_ASSIGNMENT, text):
            if conditional:
                self._in_branch[name] = value
                self._anywhere[name].add(value)
            else:
                self._certain[name] = value
        closes = bool(_CLOSES.search(command))
        self._depth = max(0, self._depth - closes)
        if closes or not self._depth or _ENDS_BRANCH.search(command):
            self._in_branch.clear()
        return text

    def _value(self, reference: re.Match[str]) -> str:
        name = reference["bare"] or reference["braced"] or reference["kubernetes"]
        operator = reference["operator"]
        value = self._in_branch.get(name) or self._certain.get(name)
        word = _unquoted(_REFERENCE.sub(self._value, reference["word"] or ""))
        if operator == "+":
            value = word if value else ""
        elif operator in ("-", "=") and not value:
            value = word
            if operator == "=":
                self._certain[name] = word
        elif not value:
            value = self._only_value(name)
        if value is None or len(value) > self._room:
            return f"${{{name}}}" if operator else reference[0]
        self._room -= len(value)
        return value

    def _only_value(self, name: str) -> str | None:
        """Return the one value that the file has for a variable that was not set for certain."""
        candidates = self._anywhere[name] - {""}
        if len(candidates) != 1:
            return None
        (value,) = candidates
        # A piece such as ,"key": 1 is optional, so its condition may well have been false.
        return None if value.startswith(",") else value
