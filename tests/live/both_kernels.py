"""A worker extension that measures every step with torch as well as Triton, and compares them.

A difference is raised in the measuring function, so it reaches the trace as `why_no_probs`.
"""

import numpy as np

from specviz.probe import probabilities, probs_triton

_by_kernel = probs_triton.measure


def _measure_twice(device, ids, requests, step, **options):
    measured = _by_kernel(device, ids, requests, step, **options)
    ours, theirs = measured.read(), probabilities.measure(device, ids, requests, step).read()
    rows = np.ones(len(step.sampled), int)
    if step.row_ends is not None:
        rows = np.diff(step.row_ends.numpy(), prepend=0)
    # How many slots each one lies before its request's last.
    spare = rows[requests.numpy(), None] - 1 - np.arange(step.sampled.shape[1])
    # Past a round's end `sampled` is uninitialised, and the two paths clamp garbage differently.
    sampled = step.sampled[requests].numpy()
    is_token = (sampled >= 0) & (sampled < step.logits.shape[1])
    slots_used = {
        "top_probs": spare >= 0,
        "top_ids": spare >= 0,
        "emitted": (spare >= 0) & is_token,
        "draft": spare > 0,
        "drafter": spare > 0,
    }
    for name, used in slots_used.items():
        if getattr(theirs, name) is not None:
            found, expected = getattr(ours, name)[used], getattr(theirs, name)[used]
            np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-20, err_msg=name)
    print("Triton and torch agree on", *ids, flush=True)
    return measured


probs_triton.measure = _measure_twice


class Extension:
    pass
