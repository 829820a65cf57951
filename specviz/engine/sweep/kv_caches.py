"""Notices an engine that got a smaller KV cache than the engines that it is compared with.

vLLM sizes the cache by the GPU memory that is free when it starts, so memory that another process
still held shows here. A smaller cache preempts requests sooner, which then passes for the effect
of a method or of N.
"""

from __future__ import annotations

from specviz.engine.sweep.model import Job, Sweep

# Graphs and buffers grow a little with N, and take their share from the cache.
_SMALLEST_SHARE = 0.9


def _is_sibling(job: Job, other: Job) -> bool:
    """Whether `job` should have as much room as `other`. A drafter only ever takes room."""
    if job.is_baseline:
        return other.baseline == job.id
    return other.line == job.line


def small_kv_caches(sweep: Sweep) -> list[str]:
    """Return a warning for each engine whose cache was smaller than a sibling's, or its own."""
    sizes: dict[str, list[int]] = {}
    for cell in sweep.all_cells():
        if cell.file in sweep.kv_cache_tokens:
            sizes.setdefault(cell.job.id, []).append(sweep.kv_cache_tokens[cell.file])
    measured = [job for job in sweep.all_jobs if job.id in sizes and not job.purpose]
    largest = {job.id: max(sizes[job.id]) for job in measured}

    warnings = []
    for job in measured:
        siblings = [other for other in measured if _is_sibling(job, other)]
        roomiest = max(siblings, key=lambda other: largest[other.id])
        own, theirs = min(sizes[job.id]), largest[roomiest.id]
        if own >= _SMALLEST_SHARE * theirs:
            continue
        whose = "another of its starts" if roomiest is job else sweep.label(roomiest)
        cause = "Another process probably held GPU memory when it started"
        if job.spec.num_speculative_tokens > roomiest.spec.num_speculative_tokens:
            cause = "Its larger N may need that room. If another process held it instead"
        warnings.append(
            f"{sweep.label(job)} had a KV cache of {own:,} tokens, against {theirs:,} for {whose}. "
            f"{cause}: delete the traces {job.id}.* and resume the sweep, to measure it again."
        )
    return warnings
