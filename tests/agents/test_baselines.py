import numpy as np
import pytest

import rewardrate as rr
from rewardrate import Step, Stream
from rewardrate.agents import DifferentialActorCritic, RelativeQ, RLearning

DECAYING_STEP_SIZE = {"alpha": 0.05, "decay": 1 - 3e-5, "epsilon": 1}


@pytest.mark.parametrize(("action", "value", "rate"), [(0, 4, 0), (1, 4.5, 0.625)])
def test_r_learning_updates_rate_only_after_greedy_action(create_learner, create_random_model, action, value, rate):
    learner = create_learner(RLearning(alpha=0.5, eta=0.25), create_random_model())
    learner.q.weights[:2] = (1, 2), (3, 0)
    learner.learn(Step(0, action, 4.0, 1, 1.0, False), Stream())  # δ = 4 + 3 − 1, or 4 + 3 − 2
    assert (learner.values(0)[action], learner.reward_rate()) == (value, rate)


def test_r_learning_converges_to_optimum(create_random_model, assert_matches_exact):
    result, solution = (
        rr.run(create_random_model(), RLearning(**DECAYING_STEP_SIZE), steps=200_000, runs=16)[0],
        rr.solve(create_random_model()),
    )
    assert_matches_exact(result.samples("rate_estimate"), solution.rate)
    assert result.samples("policy_rate") == pytest.approx(solution.rate)


def test_relative_q_update_matches_equations(create_learner, create_random_model):
    mu = 0.25, 0.75, *[0] * 8
    learner = create_learner(RelativeQ(alpha=0.5, gamma=0.5, kappa=2, mu=mu), create_random_model())
    learner.learn(Step(0, 0, 8.0, 1, 1.0, False), Stream())  # Q = 4, so f = 2 × ¼ × 4
    learner.learn(Step(1, 1, 6.0, 0, 1.0, False), Stream())  # δ = 6 − 2 + ½ × 4, for a pair with μ = 0
    assert (learner.values(1)[1], learner.reward_rate()) == (3, 2)


@pytest.mark.parametrize("is_uniform", [True, False])
def test_relative_q_converges_to_fixed_point(create_random_model, assert_matches_exact, is_uniform):
    model, gamma, kappa = create_random_model(), 0.9, 0.5
    mu = model.allowed / 9 if is_uniform else np.eye(10)[3].reshape(5, 2)
    agent = RelativeQ(gamma=gamma, kappa=kappa, mu=None if is_uniform else mu, **DECAYING_STEP_SIZE)
    q = rr.theory.solve_discounted(model, gamma=gamma).action_values
    exact = q - kappa * np.nansum(mu * q) / (1 - gamma + kappa)
    assert_matches_exact(rr.run(model, agent, steps=200_000, runs=16).values(), exact)


@pytest.mark.parametrize("mu", [np.full((5, 2), 0.1), np.ones((5, 2)), np.ones(2), "even"])
def test_relative_q_rejects_invalid_mu(create_random_model, mu):
    with pytest.raises(rr.InputError, match="mu must"):
        rr.run(create_random_model(), RelativeQ(mu=mu))


@pytest.mark.parametrize("features", [None, np.eye(5)])
def test_actor_critic_update_matches_equations(create_learner, create_random_model, features):
    params = {"alpha": 0.5, "eta": 0.5, "lam": 0.5, "actor_alpha": 0.25, "actor_lam": 0.25}
    learner = create_learner(DifferentialActorCritic(features=features, **params), create_random_model())
    for step in Step(0, 1, 4.0, 1, 1.0, False), Step(1, 0, 9.0, 2, 1.0, False):
        learner.act(step.state, Stream())
        learner.learn(step, Stream())
    # δ = 4 and then 9 − 1. In both states π was uniform, so ∇ ln π is ½ for the action taken and −½ for the other.
    assert learner.reward_rate() == 1 + 2
    assert learner.q.value(0, 0) == pytest.approx(0.5 * (4 + 0.5 * 8))
    assert learner.values(0) == pytest.approx(0.25 * (4 + 0.25 * 8) * np.array([-0.5, 0.5]))
    assert learner.values(1) == pytest.approx(0.25 * 8 * np.array([0.5, -0.5]))


def test_actor_critic_matches_reference_on_overlapping_features(create_learner, create_random_model):
    x, model, rng = np.tril(np.ones((5, 5))) / 2, create_random_model(), Stream(2)
    learner, simulator = create_learner(DifferentialActorCritic(features=x), model), rr.tasks.load(model).build()[0]
    w, z, theta, z_theta, rate, state = np.zeros(5), 0, np.zeros((5, 2)), 0, 0, 0
    for _ in range(200):
        action = learner.act(state, rng)
        next_state, reward = simulator.step(state, action, rng)
        learner.learn(Step(state, action, reward, int(next_state), 1.0, False), rng)
        exp_preferences = np.exp(x[state] @ theta) * model.allowed[state]
        delta = reward - rate + (x[next_state] - x[state]) @ w
        z = 0.5 * z + x[state]
        z_theta = 0.5 * z_theta + np.outer(x[state], np.eye(2)[action] - exp_preferences / exp_preferences.sum())
        w, theta, rate = w + 0.1 * delta * z, theta + 0.02 * delta * z_theta, rate + 0.0125 * delta
        state = int(next_state)
    assert [learner.values(state)[1] for state in range(5)] == pytest.approx(x @ theta[:, 1])


@pytest.mark.parametrize("features", [None, np.eye(5) - 0.4], ids=["table", "dense"])
def test_actor_critic_converges_to_optimum(create_random_model, features):
    result = rr.run(create_random_model(), DifferentialActorCritic(features=features), steps=200_000, runs=8)[0]
    assert result.samples("policy_rate") == pytest.approx(result.optimal_rate)
    assert result.curves()[:, -20:].mean() == pytest.approx(result.optimal_rate, rel=0.01)
