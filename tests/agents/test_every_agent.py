"""Invariants of every built-in agent, on seeded random models and parameters. Runs are uncompiled."""

import dataclasses

import numpy as np
import pytest

import rewardrate as rr
from rewardrate.mdp.options import Option
from rewardrate.tasks import ModelTask

PARAMETER_VALUES = {
    "alpha": [0.01, 0.2],
    "eta": [0.05, 1.0],
    "gamma": [0.5, 0.99],
    "lam": [0.0, 0.6],
    "decay": [1.0, 0.99],
    "epsilon": [0.1, 0.7],
    "debias": [False, True],
    "centered": [False, True],
    "adaptive_eta": [False, True],
    "rising_gamma": [False, True],
    "interrupt": [False, True],
    "updates": [1, 3],
    "hidden": [(), (3,)],
    "batch": [2],
    "buffer": [5, 50],
    "update_every": [16],
    "rollout": [16],
    "epochs": [1, 2],
}
STEPS = 80
NOT_LINEAR_IN_REWARDS = {"dqn", "differential-actor-critic"}
DISCRETE_AGENTS = [name for name, cls in rr.agents.catalogue().items() if cls.handles_discrete_actions]

pytestmark = [pytest.mark.parametrize("name", DISCRETE_AGENTS), pytest.mark.parametrize("seed", range(3))]


def create_random_problem(name, seed):
    """Return a model with 1 to 6 states and 1 to 4 actions, some masked, and the agent with random parameters."""
    rng, cls = np.random.default_rng([seed, *name.encode()]), rr.agents.catalogue()[name]
    n_states, n_actions = rng.integers(1, 7), rng.integers(1, 5)
    allowed = rng.random((n_states, n_actions)) < 0.7
    allowed[range(n_states), rng.integers(n_actions, size=n_states)] = True
    duration = rng.uniform(0.5, 3, (n_states, n_actions)) if cls.handles_durations and seed == 0 else None
    probabilities = rng.dirichlet(np.ones(n_states), (n_actions, n_states))
    rewards = rng.normal(size=(n_states, n_actions))
    model = rr.MDP.from_arrays(probabilities, rewards, duration=duration, allowed=allowed)
    params = {
        key: values[rng.integers(len(values))] for key, values in PARAMETER_VALUES.items() if key in cls.parameters
    }
    if "options" in cls.parameters:
        params["options"] = [Option("first", dict(enumerate(allowed.argmax(axis=1).tolist())), stop=[0])]
    if "updates" in params:
        params.pop("lam", None)
    if params.get("adaptive_eta"):
        del params["eta"]
    return model, cls(**params)


def run_agent(task, agent):
    """Return each step's reward followed by the final rate, and the setting. A masked action raises an error."""
    setting = rr.run(task, agent, steps=STEPS, bins=STEPS, runs=1, compiled=False)[0]
    assert not setting.diverged
    return np.append(setting.curves("reward"), setting.samples("rate_estimate")), setting


def test_cost_objective_negates_rewards(name, seed):
    model, agent = create_random_problem(name, seed)
    as_rewards = run_agent(model, agent)[0]
    as_costs = run_agent(dataclasses.replace(model, objective="cost"), agent)[0]
    assert as_rewards.any()
    assert np.array_equal(as_costs, -as_rewards)


def test_agent_is_invariant_to_reward_scale_and_bounded_by_optimum(name, seed):
    model, agent = create_random_problem(name, seed)
    unscaled, setting = run_agent(model, agent)
    if "policy_rate" in setting.metrics:
        assert setting.metrics["policy_rate"].mean <= rr.solve(model).start_rate + 1e-9
    if name not in NOT_LINEAR_IN_REWARDS:
        assert np.array_equal(run_agent(ModelTask(model, scale=4), agent)[0], 4 * unscaled)  # exact for a power of 2
