"""Updates of the true online, tree-backup, gradient and emphatic learners, uncompiled."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import rewardrate as rr
from rewardrate.agents import DiffGQ1, EmphaticTD, TreeBackupQ, TreeBackupTD, TrueOnlineSarsa, TrueOnlineTD
from rewardrate.values import create_values

EXAMPLE = Path(__file__).parents[2] / "examples" / "true_online_sarsa.py"
SPACES = rr.Spaces(n_actions=2, n_states=3)
REAL_SPACES = rr.Spaces(2, None, 1, np.zeros(1), np.ones(1))
Q = [[2, 0], [3, 4], [0, 0]]


def learn_steps(agent, *steps, spaces=SPACES):
    """Return the learner after the `steps`, each a state, an action, a reward and a next state."""
    learner = agent.build(spaces)
    learner.start(steps[0][0], rr.Stream())
    for step in steps:
        learner.learn(rr.Step(*step, 1.0, False), rr.Stream())
    return learner


def read_values(learner):
    return np.array([learner.values(state).copy() for state in range(3)])


@pytest.mark.parametrize("lambdas", [(0.0, 0.0, 0.0), (0.9, 0.9, 0.9), (1.0, 0.1, 0.6)])
def test_true_online_td_equals_the_online_lambda_return_algorithm(lambdas):
    rng, alpha, eta = np.random.default_rng(0), 0.3, 0.2
    x, states, rewards = rng.normal(size=(3, 2)), rng.integers(3, size=41), rng.normal(size=40)
    weights, rate, centered_rewards, next_values = np.zeros(2), 0.0, [], []
    for horizon, reward in enumerate(rewards):
        centered_rewards.append(reward - rate)
        next_values.append(weights @ x[states[horizon + 1]])
        rate += eta * alpha * (centered_rewards[-1] + next_values[-1] - weights @ x[states[horizon]])
        returns = [next_values[-1]]
        for t in range(horizon, -1, -1):
            lam = lambdas[states[t + 1]]
            returns.insert(0, centered_rewards[t] + (1 - lam) * next_values[t] + lam * returns[0])
        weights = np.zeros(2)  # every update is redone, toward the returns up to the new horizon
        for state, target in zip(states[: horizon + 1], returns, strict=False):
            weights += alpha * (target - weights @ x[state]) * x[state]
    steps = zip(states, [0] * 40, rewards, states[1:], strict=False)
    learner = learn_steps(TrueOnlineTD(alpha=alpha, eta=eta, lam=lambdas, features=x), *steps)
    assert read_values(learner)[:, 0] == pytest.approx(x @ weights, abs=1e-8)
    assert learner.reward_rate() == pytest.approx(rate)


def test_true_online_sarsa_update():
    # δ = 2: z = 1, Q = 1, R̄ = 0.5. Then δ = 1.5 and Δ = 1: z = 0.5 + 0.75, Q = 1 + 0.5 × 2.5 × 1.25 − 0.5.
    learner = learn_steps(TrueOnlineSarsa(alpha=0.5, eta=0.5, lam=0.5, behavior=(1, 0)), (0, 0, 2, 0), (0, 0, 2, 0))
    assert (learner.values(0)[0], learner.reward_rate()) == (2.0625, 0.875)


@pytest.mark.parametrize("task", ["access-control", "catcher"])
def test_example_equals_the_built_in_true_online_sarsa(task):
    example = runpy.run_path(str(EXAMPLE))["MyTrueOnlineSarsa"]()
    actual, expected = (
        rr.run(task, agent, steps=300, runs=1, compiled=False)[0].curves("rate_estimate")
        for agent in (example, TrueOnlineSarsa(lam=0.8))
    )
    assert expected.any()
    assert actual == pytest.approx(expected)
    assert len(EXAMPLE.read_text(encoding="utf-8").splitlines()) < 40


@pytest.mark.parametrize(
    ("second_action", "expected_values", "expected_rate"),
    [
        # The first δ is 1 + 4 − 2 = 3: Q(0, 0) = 3.5, R̄ = 0.75. Greedy: δ = 2.75 − 0.75 − 4, z(0, 0) = 0.5, u = 1.5.
        (1, [[3, 0], [3, 3], [0, 0]], 0),
        # Not greedy: δ = 2.75 − 0.75 − 3, and the traces are cut.
        (0, [[3.5, 0], [2.5, 4], [0, 0]], 0.5),
    ],
)
def test_tree_backup_control_update(second_action, expected_values, expected_rate):
    agent = TreeBackupQ(alpha=0.5, eta=0.5, lam=0.5, initial_values=Q)
    learner = learn_steps(agent, (0, 0, 1, 1), (1, second_action, 2.75, 2))
    assert (read_values(learner).tolist(), learner.reward_rate()) == (expected_values, expected_rate)


def test_tree_backup_prediction_update():
    # δ = 0.25 + 3.75 − 2 = 2: Q(0, 0) = 3, R̄ = 0.5. Then δ = 7.5 − 0.5 − 3 = 4, z(0, 0) = 0.5 × 0.25, u = 1.125.
    agent = TreeBackupTD(alpha=0.5, eta=0.5, lam=0.5, target=(0.25, 0.75), behavior=(0.5, 0.5), initial_values=Q)
    learner = learn_steps(agent, (0, 0, 0.25, 1), (1, 0, 7.5, 2))
    assert read_values(learner.learner).tolist() == [[3.25, 0], [5, 4], [0, 0]]
    assert (learner.values(1)[0], learner.reward_rate()) == (4.25, 1.625)


def test_diff_gq1_update():
    # δ = 6 + 0.25 × 2 − 2 and m = 0, so ν₀ = ν(0, 0) = 2.25. Then αm = 2.25. The ridge halves Q at both steps.
    agent = DiffGQ1(alpha=0.5, ridge=1, target=(0.25, 0.75), initial_values=[[2, 0], [0, 0], [0, 0]])
    learner = learn_steps(agent, (0, 0, 6, 0), (0, 0, 0, 1)).learner
    assert read_values(learner).tolist() == [[0.5 + 2.25, 0], [-0.25 * 2.25, -0.75 * 2.25], [0, 0]]
    assert learner.reward_rate() == 2.25


def test_emphatic_update_on_real_valued_states():
    # ρ = 2. Step 1: F = 1, z = u = 2, δ = 1: w = 1, R̄ = 0.5. Step 2: F = 1.5, z = u = 2 (0.5 × 2 + 1.5), δ = 2.
    policies = {"target": (1, 0), "behavior": (0.5, 0.5)}
    agent = EmphaticTD(alpha=0.5, eta=0.5, lam=0.5, beta=0.5, features=lambda state: (1.0,), **policies)
    state = np.zeros(1)
    learner = learn_steps(agent, (state, 0, 1, state), (state, 0, 2.5, state), spaces=REAL_SPACES)
    assert (learner.values(state)[0], learner.reward_rate()) == (6, 3)


def test_emphatic_td_is_algorithm_2_on_policy():
    agents = EmphaticTD(lam=0.6), rr.DifferentialTD(lam=0.6, variant="2")
    actual, expected = (rr.run("random-walk", agent, steps=200, runs=1, compiled=False).values() for agent in agents)
    assert np.array_equal(actual, expected)


@pytest.mark.parametrize("coding", [rr.TileCoding(bias=True), rr.TileCoding(intervals=100, max_features=64)])
def test_initial_value_is_divided_among_the_tiles(coding):
    values = create_values(REAL_SPACES, coding, initial_values=3)
    assert values.at(values.encode(np.array([0.3]), 0)) == pytest.approx([3, 3])
