"""Reads the cells of a results table. A ValueError here completes "<value> ..." in a message."""

from __future__ import annotations

import re
import sys
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from specviz import methods
from specviz.importers.formats.numerals import parse_number
from specviz.importers.formats.text import folded, key_of
from specviz.importers.results.columns import is_unknown, unguarded
from specviz.importers.results.headers import Heading, scale_of
from specviz.importers.tallies import LARGEST

_FLAGS = {
    **dict.fromkeys(("true", "yes", "y", "t", "1", "wahr", "vrai", "verdadero"), True),
    **dict.fromkeys(("false", "no", "n", "f", "0", "falsch", "faux", "falso"), False),
}
_METHODS = {
    **{key_of(label): m.name for m in methods.METHODS.values() for label in (m.name, m.label)},
    **dict.fromkeys(("none", "off", "base", "nospec", "nospeculation", "vanilla"), "baseline"),
}
# Published curves are rounded to whole percents, so one may rise by this much.
_ROUNDING = 0.0101
_REMARK = re.compile(r"(?<=.)(?:\([^()]{1,80}\)|± ?[\d.,]{1,20})$")
_WITH_UNIT = re.compile(r"(.{0,60}\d) ?(\D{1,30})")


def method_named(label: str, draft: str | None = None, target: str | None = None) -> str:
    """Return our name for "EAGLE-3", "Native MTP" or vLLM's "mtp". Any other keeps its own."""
    own_name = re.sub(r"[\s-]+", "_", folded(label))
    return _METHODS.get(key_of(label)) or methods.name_for(own_name, draft, target)


@dataclass
class CellReader:
    """Reads one column from top to bottom. `had_remarks` says whether any, such as the "(peak)"
    of "1.24x (peak)", were passed over."""

    heading: Heading
    header: str
    decimal_mark: str | None
    had_remarks: bool = False
    _bare_scales: set[int] = field(default_factory=set)
    _known: dict[str, Any] = field(default_factory=dict)

    def read(self, cell: str) -> Any:
        # Most columns of a long table repeat a few values.
        if cell not in self._known:
            self._known[cell] = self._parse(cell)
        return self._known[cell]

    def _parse(self, cell: str) -> Any:
        column, cell = self.heading.column, cell.strip()
        if column.kind == "text":
            return None if is_unknown(cell) else unguarded(cell).replace("\u00a0", " ")
        cell = folded(cell).removeprefix("'")
        if column.kind != "fractions":
            cell = self._without_remark(cell)
        if column.name == "num_speculative_tokens":
            if _METHODS.get(key_of(cell)) == "baseline":
                return 0
            cell = re.sub(r"^[nk] ?= ?", "", cell)
        if is_unknown(cell) or cell in ("none", "unknown", "[]"):
            return None
        match column.kind:
            case "flag":
                return _flag(cell)
            case "fraction":
                return self._fractions([cell])[0]
            case "fractions":
                return _cumulative(self._fractions(_split_list(cell)))
            case "setting" | "count":
                return _whole(self._number(cell))
        return self._number(cell)

    def _without_remark(self, cell: str) -> str:
        remark = _REMARK.search(cell)
        if remark is None or scale_of(self.heading.column, remark[0]):
            return cell
        self.had_remarks = True
        return cell[: remark.start()].rstrip()

    def _number(self, cell: str) -> float:
        if "%" in cell + self.header:
            raise ValueError("is a percentage. Write a plain number, such as 1.25 for 25% faster")
        column, scale = self.heading.column, self.heading.scale
        with_unit = _WITH_UNIT.fullmatch(cell)
        if with_unit and (own_scale := scale_of(column, with_unit[2])):
            cell, scale = with_unit[1], own_scale
        value = parse_number(cell, self.decimal_mark, may_be_grouped=column.kind != "ratio")
        if value * scale > sys.float_info.max:
            raise ValueError("is too large. Correct it")
        # Without the rounding, 0.035 s would be 35.00000000000001 ms.
        return value if scale == 1 else float(f"{value * scale:.12g}")

    def _fractions(self, parts: list[str]) -> list[float]:
        values = [parse_number(part.removesuffix("%"), None, False) for part in parts]
        scale = 100 if "%" in parts[-1] + self.header else self._bare_scale(max(values))
        if max(values) > scale:
            raise ValueError("is above 100%. Write a share from 0 to 1")
        return values if scale == 1 else [round(value / scale, 15) for value in values]

    def _bare_scale(self, largest: float) -> int:
        scale = 100 if largest > 1 else 1
        if largest > 0:
            self._bare_scales.add(scale)
        if len(self._bare_scales) > 1:
            raise ValueError(
                "and an earlier row lie on either side of 1, so they may be fractions or "
                "percentages. Write fractions throughout, or put % after each percentage"
            )
        return scale


def _flag(cell: str) -> bool:
    if cell not in _FLAGS:
        raise ValueError("is neither true nor false. Write one of them")
    return _FLAGS[cell]


def _whole(value: float) -> int:
    if not value.is_integer() or value > LARGEST:
        raise ValueError("is not a whole number of a usable size. Correct it")
    return int(value)


def _split_list(cell: str) -> list[str]:
    if re.fullmatch(r"[1-9]\d,[1-9]\d", cell):
        raise ValueError("may be one value or two. Put ; between positions, or % after one value")
    bare = "%".join(part.rstrip() for part in cell.strip("[]() ").split("%"))
    commas_divide = "." in bare or bare.count(",") > 1 or cell[0] in "[("
    if commas_divide and not re.search(r"[;|/\s]", bare):
        return bare.split(",")
    return [part for part in re.split(r",\s|(?<=%),|[;|/\s]", bare) if part] or [cell]


def _cumulative(shares: list[float]) -> list[float]:
    if any(later > earlier + _ROUNDING for earlier, later in pairwise(shares)):
        raise ValueError(
            "rises from one position to the next. Give the share of all rounds that kept each "
            "position, not the conditional rate"
        )
    return shares
