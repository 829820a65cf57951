"""Small sweeps that start no engine."""

from specviz.engine.installation import Installation
from specviz.engine.sweep import creation, grid
from specviz.engine.sweep.plan import make_plan
from specviz.importers.prompts.sets import PromptSet
from specviz.prompts import Prompt

CPU = Installation("python", "0.32.0+cpu")
GPU = Installation("python", "0.32.0")


def plan_of(**fields):
    usual = {"model": "org/target", "methods": ["ngram"], "repeats": 2}
    return make_plan(usual | {"separate_starts": True, "confirm": False} | fields)


def jobs_of(installation=GPU, **fields):
    return grid.jobs_of(plan_of(**fields), installation)


def prompt_set(count=8, name="mine"):
    return PromptSet(name, [Prompt(turns=(f"Question {i}",)) for i in range(count)])


def proposal_of(sets=None, installation=GPU, **fields):
    return creation.propose(plan_of(**fields), sets or [prompt_set()], installation)


def created(folder, **fields):
    creation.create(proposal_of(**fields), folder)
    return folder
