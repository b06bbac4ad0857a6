import numpy as np
import pytest

import rewardrate as rr
from rewardrate.agents.components.policies import EpsilonGreedy, FixedPolicy, Softmax

SAMPLE_COUNT = 6000
VALUES = np.array([1.0, -np.inf, 3.0, 3.0, 0.0])


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        (EpsilonGreedy(0), [0, 0, 0.5, 0.5, 0]),
        (EpsilonGreedy(0.4), [0.1, 0, 0.4, 0.4, 0.1]),
        (EpsilonGreedy(1), [0.25, 0, 0.25, 0.25, 0.25]),
        (Softmax(2.0, 5), np.exp(VALUES / 2) / np.exp(VALUES / 2).sum()),
        (FixedPolicy(np.array([[0, 0.7, 0, 0.3, 0]])), [0, 0.7, 0, 0.3, 0]),
    ],
)
def test_policy_samples_expected_frequencies(policy, expected):
    rng, expected = rr.Stream(1), np.array(expected)
    actions = [policy.choose_action(VALUES, 0, rng) for _ in range(SAMPLE_COUNT)]
    frequencies = np.bincount(actions, minlength=5) / SAMPLE_COUNT
    assert (abs(frequencies - expected) <= 4 * np.sqrt(expected * (1 - expected) / SAMPLE_COUNT)).all()


def test_epsilon_greedy_breaks_ties_uniformly_among_many_actions():
    values, rng = np.zeros(40), rr.Stream(2)
    values[[3, 20, 39]] = 1
    counts = np.bincount([rr.epsilon_greedy(values, 0.0, rng) for _ in range(900)], minlength=40)
    assert counts[[3, 20, 39]] == pytest.approx([300] * 3, abs=4 * np.sqrt(200))
    assert counts[[3, 20, 39]].sum() == 900


@pytest.mark.parametrize("n_actions", [1, 2, 15, 16, 17, 32, 33, 70])
def test_epsilon_greedy_finds_unique_maximum_at_every_index(n_actions):
    assert [rr.epsilon_greedy(row, 0.0, rr.Stream(3)) for row in np.eye(n_actions)] == list(range(n_actions))


def test_epsilon_decays_after_each_choice():
    policy = EpsilonGreedy(0.8, 0.5)
    for _ in range(3):
        policy.choose_action(VALUES, 0, rr.Stream())
    assert policy.epsilon == 0.1
