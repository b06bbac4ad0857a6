import numpy as np
import pytest

import rewardrate as rr
from rewardrate.gym import TaskEnv
from rewardrate.live import LiveAgent, freeze
from rewardrate.mdp import write_policy

TILES = rr.DifferentialSarsa(lam=0.7, tilings=4)


def train_on_puck_world(agent):
    live, rng = LiveAgent(agent, "puck-world"), np.random.default_rng(0)
    states = rng.uniform(live.spaces.low - 0.5, live.spaces.high + 0.5, (300, 6))
    live.start(states[0])
    for state in states:
        live.step(state, rng.normal())
    return live, states[-20:]


@pytest.mark.parametrize("task", ["access-control", "inventory"])
def test_exact_simulated_and_exported_policies_agree(task, tmp_path):
    result, model = rr.run(task, "differential-q", steps=5000, runs=1), rr.tasks.load(task).model
    frozen, rate = freeze(result), result[0].samples("policy_rate")[0]
    assert freeze(result.learner(), task).policy == frozen.policy
    assert rr.evaluate(model, frozen).start_rate == pytest.approx(rate, rel=1e-9)
    write_policy(frozen, tmp_path / "policy.csv")
    assert rr.evaluate(model, rr.read_policy(tmp_path / "policy.csv")).start_rate == pytest.approx(rate, rel=1e-9)
    simulated = rr.run(task, frozen, steps=100_000, runs=20)[0].metrics["reward"]
    assert simulated.mean == pytest.approx(rate, abs=5 * simulated.se)
    assert all(frozen.probabilities[state, frozen.action(state)] > 0 for state in range(model.n_states))


def test_frozen_table_reports_costs_splits_ties_and_is_a_copy():
    live = LiveAgent(rr.DifferentialQ(alpha=0.5), n_states=2, n_actions=2, objective="cost")
    live.learn(0, 0, 1, cost=4)
    frozen = live.freeze()
    live.learn(0, 1, 1, cost=100)
    assert frozen.policy == {0: 1, 1: {0: 0.5, 1: 0.5}}
    assert (frozen.action_values(0).tolist(), frozen.action(0)) == ([2, 0], 1)
    assert frozen.arrays()["scores"].tolist() == [[-2, 0], [0, 0]]


@pytest.mark.parametrize("features", [None, rr.TileCoding(tilings=4, max_features=512)], ids=["plain", "hashed"])
def test_exported_tiles_reproduce_values_in_numpy(features):
    live, states = train_on_puck_world(TILES.replace(features=features))
    arrays = live.freeze().arrays()
    k = np.arange(len(arrays["firsts"]))
    for state in states:
        position = np.clip((state - arrays["low"]) * arrays["scale"], 0, arrays["last_position"]).astype(int)
        cells = (position + np.outer(k, 2 * np.arange(len(state)) + 1) % len(k)) // len(k)
        rows = (arrays["firsts"] + cells @ arrays["strides"]) % 2**32 >> arrays["hash_shift"]
        scores = arrays["weights"][rows].sum(axis=0) + arrays["bias"] * arrays["weights"][-1]
        assert scores.any()
        np.testing.assert_allclose(scores, live.values(state), atol=1e-9)


def test_exported_network_reproduces_values_in_numpy():
    live, states = train_on_puck_world(rr.DQN(hidden=(8,)))
    arrays = live.freeze().arrays()
    scores = np.tanh(states @ arrays["weights_0"] + arrays["biases_0"]) @ arrays["weights_1"] + arrays["biases_1"]
    np.testing.assert_allclose(scores, [live.values(state) for state in states], atol=1e-5)


def test_frozen_policy_on_real_states_acts_the_same_in_run():
    frozen, env = freeze(rr.run("puck-world", TILES, steps=50_000, runs=1, measure="none")), TaskEnv("puck-world")
    observation, rewards = env.reset(seed=0)[0], []
    for _ in range(100):
        observation, reward, *_ = env.step(frozen.action(observation))
        rewards.append(reward)
    assert rr.run("puck-world", frozen, steps=100, runs=1)[0].curves()[0].tolist() == rewards
    with pytest.raises(rr.InputError, match="no table"):
        frozen.to_frame()


def test_frozen_policy_rejects_other_task_and_predictor():
    frozen = LiveAgent("differential-q", "access-control").freeze()
    with pytest.raises(rr.InputError, match="44 states and 2 actions"):
        rr.run("taxi", frozen)
    with pytest.raises(rr.InputError, match="labels or orders"):
        rr.run(rr.tasks.AccessControl(release="before"), frozen)
    with pytest.raises(rr.InputError, match="one for each action"):
        LiveAgent("td", "access-control").freeze()
