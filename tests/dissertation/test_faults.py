"""Mutation tests: claims must fail when a fault is injected.

`rewardrate reproduce --faults` does this for every claim, and docs/make_claims.py refuses a claim that survives.
"""

import dataclasses
import json

import pytest

from rewardrate.dissertation.faults import FROZEN_RATE, NO_CENTERING, NO_TRACES, ON_POLICY, RANDOM_ACTIONS
from rewardrate.dissertation.registry import FIGURE_GROUPS
from rewardrate.dissertation.study_runner import Options, QuickScale
from rewardrate.experiments import sweep

# (figure name, fault, statement that must fail, further restrictions of the quick grid)
TABULAR_CASES = [
    ("3.1", FROZEN_RATE, "RRE approaches 0 for all three", {}),
    ("3.5", RANDOM_ACTIONS, "It levels off around 2.6", {}),
    ("4.2", FROZEN_RATE, "R̄ converges to the true rate", {"alpha": [0.1]}),
    ("section-4.4", NO_TRACES, "On some problems it diverges from any initialization", {}),
    ("4.8", ON_POLICY, "The good η is larger on-policy", {}),
    ("5.2", NO_CENTERING, "Simple centering starts faster", {}),
    ("5.3", NO_CENTERING, "Off-policy, value-based outperforms plain TD", {}),
    ("5.4", NO_CENTERING, "With centering it does not worsen as γ nears 1", {}),
    ("table-5.1", NO_CENTERING, "With centering they stay small", {}),
]
APPROXIMATION_CASES = [
    ("3.7", RANDOM_ACTIONS, "The learned policy has the text's reward rate", {"alpha": [0.32], "eta": [1 / 16]}),
    ("3.8", RANDOM_ACTIONS, "The learned policy has the text's reward rate", {"alpha": [0.16], "eta": [1 / 8]}),
    ("5.9", NO_CENTERING, "With centering it is about the same", {"alpha": [0.3], "task.shift": [0, 8]}),
    ("5.11", NO_CENTERING, "With centering it is about the same", {"alpha": [1 / 128], "task.shift": [0, 12]}),
    ("5.12", NO_CENTERING, "With centering it is unaffected", {"alpha": [1 / 8]}),
]


def find_group(figure_name):
    """Return a copy of the figure's group that contains only that figure."""
    groups = (group.select_figures([figure_name]) for group in FIGURE_GROUPS)
    return next(group for group in groups if group.figures)


def evaluate_claim(figure_name, statement, grid_overrides, fault=None):
    group = find_group(figure_name)
    quick_scale = QuickScale(group.quick_scale.run_count, {**group.quick_scale.grid, **grid_overrides})
    runner = dataclasses.replace(group, quick_scale=quick_scale).create_runner(sweep, Options(quick=True), fault)
    (claim,) = (claim for claim in group.figures[0].evaluate(runner).section.claims if claim.claim == statement)
    return claim


@pytest.mark.parametrize(("figure_name", "fault", "statement", "grid_overrides"), TABULAR_CASES + APPROXIMATION_CASES)
def test_claim_fails_with_fault(figure_name, fault, statement, grid_overrides):
    assert not evaluate_claim(figure_name, statement, grid_overrides, fault).holds


@pytest.mark.parametrize(
    ("figure_name", "statement", "grid_overrides"), [(case[0], *case[2:]) for case in TABULAR_CASES]
)
def test_claim_holds_without_fault(figure_name, statement, grid_overrides):
    assert evaluate_claim(figure_name, statement, grid_overrides).holds


def test_faults_option_names_a_fault_for_every_claim_that_holds(cli, tmp_path):
    figure_names = "2.1", "3.2", "3.4", "table-4.1", "5.1", "lecture"
    assert cli("reproduce", *figure_names, "--faults", "--quick", "--workers", 1, "--out", tmp_path).status == 0
    claims = json.loads((tmp_path / "claims.json").read_text())
    assert {claim["holds"] for claim in claims} == {True, False}
    assert [claim["holds"] for claim in claims] == [bool(claim["fails_if"]) for claim in claims]
    assert "fails if γ is always 0.5" in (tmp_path / "index.html").read_text("utf-8")


def test_fault_cases_cover_every_group():
    figure_names = ["3.4", *(case[0] for case in TABULAR_CASES + APPROXIMATION_CASES)]
    assert {find_group(name).name for name in figure_names} == {group.name for group in FIGURE_GROUPS}
