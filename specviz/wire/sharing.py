"""What a server's owner lets watchers see: a sample of requests in full, and a label for each."""

from __future__ import annotations

import re
from collections.abc import Mapping

from specviz import wire
from specviz.redaction import is_secret_name


def shared_part(environment: Mapping[str, str]) -> float:
    """Return the fraction of other clients' requests whose tokens may leave the worker.

    Raises ValueError for a sample that is no fraction.
    """
    if environment.get(wire.SHARE_VARIABLE) != "1":
        return 0.0
    given = environment.get(wire.SAMPLE_VARIABLE, "").strip() or "1"
    if not re.fullmatch(r"0?\.\d*[1-9]\d*|1(\.0*)?", given, re.ASCII):
        raise ValueError(f"The sample must be above 0 and at most 1, such as 0.05, not {given!r}.")
    return float(given)


def label_header(environment: Mapping[str, str]) -> str | None:
    """Return the header whose value labels a request. Raises ValueError for one with secrets."""
    name = environment.get(wire.LABEL_VARIABLE, "").strip().lower()
    if not name:
        return None
    if not re.fullmatch(r"[a-z0-9_-]{1,100}", name):
        raise ValueError(f"{name!r} is not the name of a header. Give one such as X-Route.")
    if is_secret_name(name) or "cookie" in name:
        raise ValueError(f"{name} can hold a secret, and labels are saved. Name another header.")
    return name
