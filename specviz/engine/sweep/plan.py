"""What a sweep is asked to measure. Flags, a file and the page's form all end here."""

from __future__ import annotations

import itertools
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from typing import Annotated, Any, NamedTuple, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    ValidationError,
    field_validator,
    model_validator,
)

from specviz.analysis.compare.goals import Goals
from specviz.engine.spec import EngineSpec
from specviz.engine.sweep.axes import UNSET, as_text, axis_named, variable_text
from specviz.errors import InputError, describe_invalid
from specviz.importers.prompts.sets import BUILTIN
from specviz.prompts import MOST_CONTEXT_TOKENS, Sampling, Traffic

LARGEST = 4096
_RANGE = re.compile(r"(\d{1,9})(?:-(\d{1,9}))?", re.ASCII)
_AMOUNT = re.compile(r"(\d{1,9}(?:\.\d{1,9})?|\.\d{1,9})(k?)", re.ASCII)


def parse_numbers(text: str) -> list[int]:
    """Parse a list with ranges: 1,3-5 is 1, 3, 4 and 5."""
    numbers: set[int] = set()
    for piece in re.split(r"[,\s]+", re.sub(r"\s*-\s*", "-", text).strip(", \t\n")):
        match = _RANGE.fullmatch(piece)
        first, last = (int(match[1]), int(match[2] or match[1])) if match else (0, 0)
        if not 1 <= first <= last <= LARGEST:
            raise ValueError(
                f"needs whole numbers from 1 to {LARGEST}, such as 1,2,4 or 1-4, not {text!r}"
            )
        numbers.update(range(first, last + 1))
    return sorted(numbers)


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _numbers(value: Any) -> list[int]:
    return parse_numbers(",".join(map(str, _listed(value)))) if _listed(value) else []


def parse_amounts(text: str) -> list[float]:
    """Parse a list of numbers above 0, such as 0.5,2,8. A k multiplies by 1,024, as in 32k."""
    amounts = set()
    for piece in text.lower().replace(",", " ").split():
        match = _AMOUNT.fullmatch(piece)
        if match is None or not float(match[1]):
            raise ValueError(f"needs numbers above 0, with commas between them, not {text!r}")
        amounts.add(float(match[1]) * (1024 if match[2] else 1))
    return sorted(amounts)


def _amounts(value: Any) -> list[float]:
    return parse_amounts(",".join(map(str, _listed(value))))


def _words(value: Any) -> list[str]:
    if isinstance(value, Mapping):
        raise ValueError("needs flags as on a command line, such as --max-model-len 4096")
    if isinstance(value, str):
        return shlex.split(value.replace("\\\n", " "))
    return [as_text(word) for word in _listed(value)]


def _variables(value: Any) -> Any:
    if isinstance(value, str | list):
        pairs = [word.partition("=") for word in _words(value)]
        value = {name if equals else "": text for name, equals, text in pairs}
    if not isinstance(value, Mapping):
        return value
    if not all(re.fullmatch(r"[A-Za-z_]\w*", str(name), re.ASCII) for name in value):
        raise ValueError("needs variables in the form NAME=VALUE")
    return {name: variable_text(text) for name, text in value.items()}


def _limits(value: Any) -> list[str]:
    if isinstance(value, Mapping):
        return [f"{name}={ms}" for name, ms in value.items()]
    return list(map(str, _listed(value)))


def _distinct(values: list[Any]) -> list[Any]:
    meant = [None if value == UNSET else value for value in values]
    return list({as_text(value): value for value in meant}.values())


Numbers = Annotated[list[int], BeforeValidator(_numbers)]
Flags = Annotated[list[str], BeforeValidator(_words)]
Variables = Annotated[dict[str, str], BeforeValidator(_variables)]
Values = Annotated[
    list[JsonValue], Field(min_length=1), BeforeValidator(_listed), AfterValidator(_distinct)
]


class Entry(BaseModel):
    """One method. Its flags and variables are added to the plan's."""

    model_config = ConfigDict(extra="forbid", protected_namespaces=())

    method: str = Field(min_length=1)
    model: str | None = None
    draft: str | None = None
    n: Numbers = []
    speculative: dict[str, JsonValue] = {}
    flags: Flags = []
    env: Variables = {}


class Load(NamedTuple):
    """One way to send a prompt set. Under paced arrivals, `concurrency` is a cap, or None."""

    concurrency: int | None
    traffic: Traffic = Traffic()

    @property
    def text(self) -> str:
        rate, context = self.traffic.request_rate, self.traffic.context_tokens
        parts = [
            self.traffic.logged_arrivals and "logged arrivals",
            rate and f"{rate:g} requests/s",
            self.concurrency and f"concurrency {self.concurrency}",
            context and f"{context:,} tokens of context",
        ]
        return ", ".join(part for part in parts if part)


def most_users(loads: Iterable[Load]) -> int:
    """Return the highest concurrency that these loads name."""
    return max(load.concurrency or 1 for load in loads)


class Plan(BaseModel):
    """`overrides` names the settings of `sampling` that also replace a logged request's own."""

    model_config = ConfigDict(extra="forbid", protected_namespaces=())

    name: str | None = None
    model: str | None = None
    methods: list[Entry] = Field(min_length=1)
    n: Numbers = []
    flags: Flags = []
    env: Variables = {}
    vary: dict[str, Values] = {}
    concurrency: Numbers = []
    request_rate: Annotated[list[float], BeforeValidator(_amounts)] = []
    logged_arrivals: bool = False
    context_length: Annotated[
        list[Annotated[int, Field(le=MOST_CONTEXT_TOKENS)]], BeforeValidator(_amounts)
    ] = []
    prompts: Annotated[list[str], Field(min_length=1), BeforeValidator(_listed)] = [BUILTIN]
    limit: int | None = Field(default=None, ge=1)
    sampling: Sampling = Sampling()
    repeats: int = Field(default=3, ge=1, le=100)
    warmup: int = Field(default=1, ge=0, le=100)
    advised: bool = False
    reference: bool = True
    separate_starts: bool = False
    confirm: bool = True
    slo: Annotated[list[str], BeforeValidator(_limits)] = []
    gpu_hour_price: float | None = None
    overrides: list[str] | None = None

    @property
    def loads(self) -> list[Load]:
        paced = self.logged_arrivals or self.request_rate
        contexts: Sequence[int | None] = self.context_length or [None]
        rates: Sequence[float | None] = self.request_rate or [None]
        users: Sequence[int | None] = self.concurrency or [None if paced else 1]
        logged = self.logged_arrivals
        return [
            Load(count, Traffic(request_rate=rate, logged_arrivals=logged, context_tokens=context))
            for context, rate, count in itertools.product(contexts, rates, users)
        ]

    @property
    def goals(self) -> Goals:
        return Goals.parse(self.slo, self.gpu_hour_price)

    @model_validator(mode="after")
    def _complete(self) -> Self:
        self.slo = list(map(str, self.goals.limits))
        if self.overrides is None:
            self.overrides = sorted(self.sampling.model_fields_set)
        return self

    @field_validator("gpu_hour_price", mode="before")
    @classmethod
    def _price(cls, value: Any) -> float | None:
        return Goals.parse((), value).gpu_hour_price

    @field_validator("methods", mode="before")
    @classmethod
    def _bare_names(cls, value: Any) -> list[Any]:
        return [{"method": item} if isinstance(item, str) else item for item in _listed(value)]

    @field_validator("vary")
    @classmethod
    def _each_axis_once(cls, vary: dict[str, Values]) -> dict[str, Values]:
        if len(set(map(axis_named, vary))) < len(vary):
            raise ValueError("names one setting twice")
        return vary


_OWNERS: dict[str, type[BaseModel]] = {"": Plan, "methods": Entry, "sampling": Sampling}


def entry_of(spec: EngineSpec) -> Entry:
    return Entry.model_validate(spec.model_dump() | {"n": [spec.n] if spec.n else []})


def make_plan(fields: Mapping[str, Any], source: str = "The sweep") -> Plan:
    try:
        return Plan.model_validate(fields)
    except ValidationError as error:
        raise InputError(f"{source} is not valid: {_explained(error)}.") from None


def _explained(error: ValidationError) -> str:
    for found in error.errors():
        *place, key = found["loc"] or ("",)
        if found["type"] == "extra_forbidden":
            known = list(_OWNERS[str(place[0]) if place else ""].model_fields)
            if not place and key in Sampling.model_fields:
                return f"`{key}` goes under `sampling`"
            near = get_close_matches(str(key), known, n=1)
            fix = f"Write `{near[0]}`" if near else f"The keys are {', '.join(known)}"
            return f"there is no key `{'.'.join(map(str, found['loc']))}`. {fix}"
    return describe_invalid(error)
