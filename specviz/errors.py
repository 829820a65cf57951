"""Errors that reach a user as a message. Each names the cause and the fix."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class SpecvizError(Exception):
    exit_code = 1


class InputError(SpecvizError):
    """A file, flag or value that cannot be used."""

    exit_code = 2


class EngineError(SpecvizError):
    """vLLM failed to start, refused a request or went away."""


def first_cause(error: BaseException) -> BaseException:
    """The error itself, or the first of those that tasks which ran together raised."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def describe_invalid(error: ValidationError) -> str:
    """Pydantic's findings on one line, without the offending values."""
    return "; ".join(
        ": ".join(filter(None, [".".join(map(str, found["loc"])), found["msg"]])).replace(
            "Value error, ", ""
        )
        for found in error.errors()[:5]
    )
