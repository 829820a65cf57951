"""The requests of a recorded run, ready to be sent again."""

from __future__ import annotations

import json
from collections import Counter
from typing import NamedTuple

from specviz.errors import InputError
from specviz.importers.prompts.recorded import prompts_of
from specviz.prompts import Prompt, Sampling
from specviz.trace.model import Trace

# py-spy stops after a minute, so a long run is not sent whole.
MOST_A_USER = 8
MOST_USERS = 1024


class Workload(NamedTuple):
    prompts: list[Prompt]
    sampling: Sampling
    concurrency: int


def workload_of(trace: Trace) -> Workload:
    """The run's first prompts, each with its own sampling, and the run's concurrency."""
    asked = trace.header.asked.get("concurrency")
    concurrency = min(asked, MOST_USERS) if isinstance(asked, int) and asked > 0 else 1
    table = trace.tables["requests"]
    own = table["prompt"].is_valid().to_numpy() & (trace.column("requests", "choice") == 0)
    own &= ~trace.column("requests", "foreign")
    rows = own.nonzero()[0][: MOST_A_USER * concurrency].tolist()
    prompts = prompts_of(trace, "this run", Counter(), rows) if rows else []
    if not prompts:
        raise InputError("This run holds no prompts of its own. Choose another run.")
    asked = json.loads(trace.request(rows[0])["sampling"] or "{}")
    sampling = Sampling(raw=bool(asked.get("raw")))
    return Workload(prompts, sampling, concurrency)
