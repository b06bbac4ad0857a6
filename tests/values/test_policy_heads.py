"""Policy heads against SciPy's distributions and finite differences, and advantage estimation worked by hand."""

import numpy as np
import pytest
from scipy import special, stats

import rewardrate as rr
from rewardrate.engine.spaces import Spaces
from rewardrate.values.networks.advantages import estimate_advantages, standardize_advantages
from rewardrate.values.networks.policy_heads import MAX_LOG_STD, MIN_LOG_STD, CategoricalHead, GaussianHead

ALLOWED = np.array([[False, True, True, True]])
LOGITS = np.array([50.0, 0.3, -1.0, 1.2])
MEANS, LOG_STDS = np.array([0.9, -0.2]), np.array([-0.5, -1.5])


def create_categorical_head(capacity=1):
    return CategoricalHead(Spaces(n_actions=4, n_states=1, allowed=ALLOWED), capacity)


def create_gaussian_head(capacity=1):
    bounds = {"action_low": np.array([0.0, -3.0]), "action_high": np.array([10.0, -1.0])}
    head = GaussianHead(Spaces(n_actions=0, n_states=1, **bounds), capacity)
    head.weights[:2] = LOG_STDS
    return head


def differentiate(function, x):
    return np.array([(function(x + step) - function(x - step)) / 2e-6 for step in 1e-6 * np.eye(len(x))])


def test_categorical_samples_follow_softmax_over_allowed_actions():
    head, rng = create_categorical_head(), rr.Stream(0)
    counts = np.bincount([head.sample_action(LOGITS, 0, 0, rng) for _ in range(3000)], minlength=4)
    assert counts[0] == 0
    assert stats.chisquare(counts[1:], 3000 * special.softmax(LOGITS[1:])).pvalue > 1e-3
    assert head.compute_values(LOGITS, 0).tolist() == [-np.inf, 0.3, -1.0, 1.2]


def test_categorical_action_is_allowed_after_divergence():
    assert create_categorical_head().sample_action(np.full(4, np.nan), 0, 0, rr.Stream(0)) == 1


def test_categorical_gradient_matches_finite_differences():
    head, gradient = create_categorical_head(), np.ones(4)
    action = head.sample_action(LOGITS, 0, 0, rr.Stream(1))

    def compute_objective(logits):
        return 2 * special.log_softmax(logits[1:])[action - 1] + 0.7 * stats.entropy(special.softmax(logits[1:]))

    assert head.compute_log_probability(LOGITS, 0) == pytest.approx(special.log_softmax(LOGITS[1:])[action - 1])
    head.backward(LOGITS, 0, 2.0, 0.7, gradient)
    assert gradient == pytest.approx(differentiate(compute_objective, LOGITS), abs=1e-7)


def test_gaussian_stores_unclipped_samples_and_returns_clipped_actions():
    head, rng = create_gaussian_head(1000), rr.Stream(0)
    actions = np.array([head.sample_action(MEANS, 0, index, rng).copy() for index in range(1000)])
    assert stats.kstest(((head.samples - MEANS) / np.exp(LOG_STDS)).ravel(), "norm").pvalue > 1e-3
    assert actions == pytest.approx([5, -2] + [5, 1] * head.samples.clip(-1, 1))
    assert head.compute_values(MEANS, 0) == pytest.approx([9.5, -2.2])


def test_gaussian_gradient_matches_finite_differences():
    head, gradient = create_gaussian_head(), np.ones(2)
    head.sample_action(MEANS, 0, 0, rr.Stream(1))

    def compute_objective(parameters):
        distribution = stats.norm(parameters[:2], np.exp(parameters[2:]))
        return 2 * distribution.logpdf(head.samples[0]).sum() + 0.7 * distribution.entropy().sum()

    expected = stats.norm(MEANS, np.exp(LOG_STDS)).logpdf(head.samples[0]).sum()
    assert head.compute_log_probability(MEANS, 0) == pytest.approx(expected)
    head.backward(MEANS, 0, 2.0, 0.7, gradient)
    expected = differentiate(compute_objective, np.append(MEANS, LOG_STDS))
    assert np.append(gradient, head.gradient[:2]) == pytest.approx(expected, rel=1e-5)


def test_finish_update_clips_log_stds_and_zeroes_gradient():
    head = create_gaussian_head()
    head.weights[:2], head.gradient[:2] = (-100, 100), 1
    head.finish_update()
    assert head.weights[:2].tolist() == [MIN_LOG_STD, MAX_LOG_STD]
    assert not head.gradient.any()


def test_advantages_worked_by_hand():
    """Backwards: 8; 4 + 0.5·8 = 8; 2, since a stream ends there; 1 + 0.25·2 = 1.5."""
    advantages = np.array([1.0, 2.0, 4.0, 8.0])
    estimate_advantages(advantages, np.array([0.25, 0.0, 0.5, 0.5]), advantages)
    assert advantages.tolist() == [1.5, 2, 8, 8]


@pytest.mark.parametrize(("advantages", "expected"), [([1e-9, 5e-9], [-1, 1]), ([3.0, 3.0], [0, 0])])
def test_standardize_advantages(advantages, expected):
    advantages = np.array(advantages)
    standardize_advantages(advantages)
    assert advantages == pytest.approx(expected)
