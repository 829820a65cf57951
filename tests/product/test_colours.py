"""Within each set, any two colours stay apart, with full colour vision and without one cone."""

import re
from itertools import combinations
from pathlib import Path

import pytest
from coloraide import Color

import specviz
from specviz.figures.profile.parts import PHASE_COLOURS
from specviz.figures.theme import STATE_COLOURS, label_colour
from specviz.methods import METHODS

# In CIEDE2000, where about 2 can just be seen side by side.
LEAST_DISTANCE = 10
SETS = {
    "token states": STATE_COLOURS,
    "methods": {name: method.colour for name, method in METHODS.items()},
    "phases": PHASE_COLOURS,
}


def too_close(colours, vision):
    seen = {
        name: Color(colour) if vision == "full" else Color(colour).filter(vision).clip()
        for name, colour in colours.items()
    }
    distances = {(a, b): seen[a].delta_e(seen[b], method="2000") for a, b in combinations(seen, 2)}
    return {pair: round(far, 1) for pair, far in distances.items() if far < LEAST_DISTANCE}


@pytest.mark.parametrize("vision", ["full", "protan", "deutan", "tritan"])
@pytest.mark.parametrize("name", SETS)
def test_colours_of_a_set_stay_apart(name, vision):
    assert too_close(SETS[name], vision) == {}


@pytest.mark.parametrize(
    ("vision", "confused"),
    [
        ("protan", ("#D9920A", "#8F9A27")),
        ("deutan", ("#8A8F98", "#D4619F")),
        ("tritan", ("#1F9D68", "#3B7FE8")),
    ],
)
def test_the_check_catches_a_pair_that_only_colour_blindness_confuses(vision, confused):
    pair = dict(enumerate(confused))
    assert too_close(pair, vision)
    assert not too_close(pair, "full")


def test_style_sheets_use_the_token_colours_that_are_checked():
    declared = {
        (state, colour.upper())
        for sheet in Path(specviz.__file__).parent.rglob("*.css")
        for state, colour in re.findall(
            rf"--({'|'.join(STATE_COLOURS)}): (#\w+)", sheet.read_text(encoding="utf-8")
        )
    }
    assert declared == set(STATE_COLOURS.items())


@pytest.mark.parametrize("name", ["methods", "phases"])
def test_a_label_can_be_read_on_its_bar(name):
    assert min(Color(bar).contrast(label_colour(bar)) for bar in SETS[name].values()) >= 4.5
