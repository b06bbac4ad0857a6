"""Arithmetic on scores, and the evaluation of criteria."""

import math

import numpy as np
import pytest

from rewardrate.dissertation.claims import (
    ReferenceValues,
    evaluate_criterion,
    expect_above,
    expect_below,
    expect_between,
)
from rewardrate.dissertation.scores import Scores

NOISE = np.random.default_rng(1).standard_normal(50)
NOISE = (NOISE - NOISE.mean()) / NOISE.std(ddof=1) * math.sqrt(50)  # mean 0, standard error 1
GRID_SCORES = Scores.from_exact({(0.9, 1): 5, (0.9, 2): 7, (0.99, 1): 4, (0.99, 2): 1}, "gamma", "alpha")


def get_estimates(scores):
    return {cell: values[0] for cell, values in scores.cells.items()}


def create_noisy_scores(mean, se=1.0):
    return Scores.from_samples({(): mean + se * NOISE})


def test_scores_reduce_and_combine_by_axis():
    assert get_estimates(GRID_SCORES.reduce_max("alpha")) == {(0.9,): 7, (0.99,): 4}
    assert get_estimates(GRID_SCORES.reduce_range("gamma")) == {(1,): 1, (2,): 6}
    assert get_estimates(GRID_SCORES.find_argmin("alpha")) == {(0.9,): 1, (0.99,): 2}
    assert get_estimates(GRID_SCORES.compute_differences("gamma")) == {(0.99, 1): -1, (0.99, 2): -6}
    assert get_estimates(GRID_SCORES.select_cells(alpha=[2]) - GRID_SCORES.reduce_min("alpha")) == {
        (0.9, 2): 2,
        (0.99, 2): 0,
    }
    ratio = GRID_SCORES.select_cells(gamma=0.99) / GRID_SCORES.select_cells(gamma=lambda gamma: gamma < 0.99)
    assert get_estimates(ratio) == {(0.9, 1): 4 / 5, (0.9, 2): 1 / 7}
    assert get_estimates(GRID_SCORES.find_first_below(4.5, "alpha", default=9)) == {(0.9,): 9, (0.99,): 1}
    assert get_estimates(GRID_SCORES.find_last_below(6, "alpha")) == {(0.9,): 1, (0.99,): 2}


@pytest.mark.parametrize("run_count", [3, 50])
def test_bootstrap_se_matches_analytic_se(run_count):
    samples = NOISE[:run_count]
    fields = evaluate_criterion(Scores.from_samples({(): samples}), expect_above(0))
    assert fields["value"] == pytest.approx(samples.mean(), abs=1e-9)
    assert fields["se"] == pytest.approx(samples.std(ddof=1) / math.sqrt(run_count), rel=3 / math.sqrt(2 * 400))


def test_score_differences_are_paired():
    fields = evaluate_criterion(create_noisy_scores(0.1) - create_noisy_scores(0), expect_above(0))
    assert (fields["holds"], fields["decided"], fields["measured"]) == (True, True, "0.1")


@pytest.mark.parametrize(
    ("mean", "holds", "decided"), [(3, True, True), (1, True, False), (-1, False, False), (-3, False, True)]
)
def test_verdict_is_undecided_near_threshold(mean, holds, decided):
    fields = evaluate_criterion(create_noisy_scores(mean), expect_above(0))
    assert (fields["holds"], fields["decided"]) == (holds, decided)


def test_criterion_checks_all_cells_and_reports_worst():
    fields = evaluate_criterion(GRID_SCORES, expect_between(4, 5))
    assert (fields["holds"], fields["value"]) == (False, 1)
    assert fields["where"] == "2 of 4 fail; the worst is at γ = 0.99, α = 2"
    assert evaluate_criterion(GRID_SCORES, expect_between(1, 7))["holds"]
    assert not evaluate_criterion(GRID_SCORES, expect_above(1))["holds"]


def test_criteria_fail_when_both_operands_diverged():
    diverged_scores = Scores.from_exact(math.inf)
    for criterion in expect_above(0), expect_below(0), expect_between(-1, 1), ReferenceValues("0"):
        fields = evaluate_criterion(diverged_scores - diverged_scores, criterion)
        assert (fields["holds"], fields["measured"]) == (False, "diverged")


def test_running_min_and_selection_at_min():
    assert get_estimates(GRID_SCORES.compute_running_min("alpha")) == {
        (0.9, 1): 5,
        (0.9, 2): 5,
        (0.99, 1): 4,
        (0.99, 2): 1,
    }
    other = Scores.from_exact({(0.9, 1): 1, (0.9, 2): 0, (0.99, 1): 0, (0.99, 2): 1}, "gamma", "alpha")
    assert get_estimates(GRID_SCORES.select_at_min(other, "alpha")) == {(0.9,): 7, (0.99,): 4}


def test_noisy_reference_value_rejects_random_policy():
    random_scores = create_noisy_scores(-3)
    assert evaluate_criterion(random_scores, ReferenceValues("0.00"))["holds"]
    expected = ReferenceValues("0.00", random_rate=-3, margin=1)
    assert not evaluate_criterion(random_scores, expected)["holds"]
    assert evaluate_criterion(create_noisy_scores(-1.4), expected)["holds"]
    # A reference value within the margin of the random policy's rate does not distinguish the two.
    assert evaluate_criterion(random_scores, ReferenceValues("0.00", random_rate=-3, margin=4))["holds"]


def test_reference_values_allow_rounding_and_both_standard_errors():
    assert evaluate_criterion(Scores.from_exact(2.744), ReferenceValues("2.7"))["holds"]
    assert not evaluate_criterion(Scores.from_exact(2.744), ReferenceValues("2.70"))["holds"]
    # With 50 runs, the two-sided critical value at the 1% level is 2.68 standard errors.
    assert not evaluate_criterion(create_noisy_scores(3.3), ReferenceValues("0.00", se=0.0))["holds"]
    assert evaluate_criterion(create_noisy_scores(3.3), ReferenceValues("0.00"))["holds"]
    assert not evaluate_criterion(create_noisy_scores(4.3), ReferenceValues("0.00"))["holds"]
