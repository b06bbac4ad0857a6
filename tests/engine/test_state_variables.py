"""Agents, environments and live agents on tasks with `state_variables`."""

import gymnasium
import numpy as np
import pytest

import rewardrate as rr
from rewardrate.gym import TaskEnv
from rewardrate.tasks.finite_view import build_with_model


class Shop(rr.Task):
    """Stock with backlog, and a season that changes the demand. `step` modifies its argument."""

    compiled = False
    n_actions, objective, metric_names = 3, "cost", ("backlog",)

    def setup(self):
        self.state_variables = {"stock": range(-2, 6), "season": range(2)}

    def is_allowed(self, state, order):
        return state[0] + order <= 3

    def step(self, state, order, rng):
        state[0] = max(state[0] + order - rng.integers(2 + state[1]), -2)
        state[1] ^= rng.random() < 0.2
        self.record_metric("backlog", max(-state[0], 0))
        return state, 2.0 * (order > 0) + max(state[0], 0) + 3.0 * max(-state[0], 0)


class CompiledShop(Shop):
    compiled = True


class NoisyShop(Shop):
    """Its cost has a continuous draw, so it has no model."""

    def step(self, state, order, rng):
        state, cost = super().step(state, order, rng)
        return state, cost + rng.normal()


class LargeShop(NoisyShop):
    def setup(self):
        self.state_variables = {"stock": range(-2, 6), "season": range(2), "unused": range(10**6)}


def test_states_are_reachable_indices_or_all_indices_or_floats():
    assert [build_with_model(task())[1].n_states for task in (Shop, NoisyShop, LargeShop)] == [12, 16, None]


def test_learner_is_scored_against_the_enumerated_optimum():
    task = CompiledShop(shift=5)
    result, best = rr.run(task, rr.DifferentialQ(alpha=0.02), steps=200_000, runs=2), rr.solve(task)
    assert result[0].optimal_rate == pytest.approx(best.rate)
    frozen = rr.freeze(result)
    assert result[0].samples("policy_rate")[0] == pytest.approx(rr.evaluate(task, frozen).rate)
    assert result[0].samples("policy_rate") == pytest.approx(best.rate, abs=0.05)
    assert frozen((-2, 1)) == frozen.policy[(-2, 1)] == best.policy[(-2, 1)]


def test_run_on_a_model_reports_its_metrics():
    model = rr.build_mdp(Shop())
    samples = rr.run(model, rr.DifferentialQ(epsilon=1.0), steps=20_000, runs=10)[0].samples("backlog")
    assert abs(samples.mean() - rr.evaluate(model).metrics["backlog"]) < 4 * samples.std(ddof=1) / np.sqrt(10)


def test_task_with_n_states_is_scored_too():
    class Coin(rr.Task):
        n_states, n_actions = 1, 2

        def step(self, state, action, rng):
            return 0, float(rng.random() < 0.2 + 0.5 * action)

    assert rr.run(Coin(), "differential-q", steps=10, runs=1, compiled=False)[0].optimal_rate == pytest.approx(0.7)


CONTROL_AGENTS = "differential-q", "differential-sarsa", "differential-actor-critic", "auto", "dqn"


@pytest.mark.parametrize("task", [Shop(), NoisyShop(), LargeShop()], ids=repr)
@pytest.mark.parametrize("agent", [*CONTROL_AGENTS, rr.DifferentialQ(tilings=2), rr.DifferentialQ(features="raw")])
def test_agents_need_no_encoding(task, agent):
    setting = rr.run(task, agent, steps=30, runs=1, workers=1, compiled=False)[0]
    assert not setting.diverged
    assert 0 <= setting.samples("backlog")[0] <= 2


@pytest.mark.parametrize("task", [Shop(), NoisyShop(), LargeShop()], ids=repr)
def test_live_agent_on_environment_matches_run(task, tmp_path):
    class Interpreted(rr.DifferentialQ):
        compiled = False

    env, live = TaskEnv(task), rr.LiveAgent(Interpreted(), task)
    assert isinstance(env.observation_space, gymnasium.spaces.MultiDiscrete)
    observation = env.reset(seed=0)[0]
    assert observation.tolist()[:2] == [-2, 0]
    action = live.start(observation)
    for step in range(100):
        observation, reward, *_ = env.step(action)
        assert observation in env.observation_space
        action = live.step(observation, cost=-reward)
        if step == 50:
            live.save(tmp_path / "agent")
            live = rr.LiveAgent.load(tmp_path / "agent", Interpreted, mask_task=None if type(task) is Shop else task)
    expected = rr.run(task, Interpreted(), steps=100, runs=1, workers=1)[0].samples("rate_estimate")[0]
    assert live.reward_rate == expected


@pytest.mark.parametrize(
    ("next_state", "message"),
    [((6, 0), "entry 0 is 6; .* from -2 to 5"), ((0, 0.5), "entry 1 is 0.5"), ((0,), "1 numbers"), (0, "tuple")],
)
def test_invalid_state_is_an_error(next_state, message):
    task = type("Invalid", (Shop,), {"step": lambda self, state, action, rng: (next_state, 0.0)})()
    with pytest.raises(rr.InputError, match=message):
        rr.run(task, "differential-q", steps=5, runs=1, workers=1, compiled=False)


def test_network_inputs_are_the_scaled_variables():
    network = rr.values.MLP(build_with_model(Shop())[1], (4,), 1)
    inputs = np.zeros(2, np.float32)
    network.encoder.write_inputs(inputs, 3)  # (stock, season) = (−1, 1), of the reachable −2 to 3
    assert inputs == pytest.approx([-0.6, 1])
