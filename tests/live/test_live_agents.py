import copy
from typing import ClassVar

import numpy as np
import pytest

import rewardrate as rr
from rewardrate.errors import RewardRateError
from rewardrate.gym import TaskEnv
from rewardrate.jit.fingerprints import compute_fingerprint
from rewardrate.jit.random import StreamOwner, derive_stream_states
from rewardrate.live import LiveAgent

SEED, STEPS = 3, 600


class PausingAgent(rr.Agent):
    """Stores every reward in an array that `pause` grows. Its actions depend on the number of pauses."""

    handles_durations: ClassVar[bool] = True
    handles_endings: ClassVar[bool] = True

    def setup(self, spaces):
        self.rewards, self.count, self.rate, self.parity = np.zeros(2), 0, 0.0, 0

    def start(self, state, rng):
        self.parity += rng.integers(2)

    def act(self, state, rng):
        return (rng.integers(4) > 0) ^ (self.parity % 2)

    def learn(self, step, rng):
        self.rewards[self.count] = step.reward / step.duration + step.terminal
        self.count += 1

    def wants_pause(self):
        return self.count == len(self.rewards)

    def pause(self):
        self.rate, self.parity = float(np.mean(self.rewards)), self.parity + 1
        self.rewards = np.append(self.rewards, np.zeros(7))


class EpisodicCostTask(rr.Task):
    """Has costs, durations, terminations and truncations. `start` draws nothing, so a live loop can reproduce it."""

    objective = "cost"
    n_states, n_actions = 4, 2

    def setup(self):
        self.duration, self.terminated, self.truncated = 1.0, False, False

    def step(self, state, action, rng):
        self.duration = 0.5 + rng.random()
        self.terminated, self.truncated = state + action == 3, rng.random() < 0.1
        return min(state + action, 3), rng.random() + action


def run_steps(live, env, steps):
    """Step a live agent in a continuing environment, and return the rewards."""
    rewards = []
    for _ in range(steps):
        observation, reward, *_ = env.step(live.action)
        live.step(observation, reward)
        rewards.append(reward)
    return rewards


def take_snapshot(live, tmp_path):
    live.save(tmp_path / "snapshot")
    loaded = LiveAgent.load(tmp_path / "snapshot", type(live.agent))
    return (
        compute_fingerprint(loaded.learner),
        live.action,
        live.steps,
        run_steps(loaded, start_environment("access-control")[0], 50),
    )


def start_environment(task, seed=SEED):
    env = TaskEnv(task)
    return env, env.reset(seed=seed)[0]


CASES = {
    name: ("four-rooms" if "options" in agent.parameters else "access-control", agent())
    for name, agent in rr.agents.catalogue().items()
    if agent.handles_discrete_actions
} | {
    "tiles-and-traces": ("puck-world", rr.DifferentialSarsa(lam=0.7, tilings=4)),
    "auto-with-growth": ("taxi", rr.Auto()),
}


@pytest.mark.parametrize(("task", "agent"), CASES.values(), ids=CASES)
def test_saved_and_loaded_live_agent_matches_run(task, agent, tmp_path):
    steps = 4000 if task == "taxi" else STEPS
    result = rr.run(task, agent, steps=steps, runs=1, seed=SEED, bins=steps, measure="none")[0]
    live, (env, observation) = LiveAgent(agent, task, seed=SEED), start_environment(task)
    live.start(observation)
    rewards = run_steps(live, env, steps - 250)
    live.save(tmp_path / "agent")
    loaded = LiveAgent.load(tmp_path / "agent")
    assert (loaded.steps, loaded.action, loaded.reward_rate) == (live.steps, live.action, live.reward_rate)
    assert rewards + run_steps(loaded, env, 250) == result.curves()[0].tolist()
    assert loaded.reward_rate == result.samples("rate_estimate")[0]
    if loaded.spaces.n_states and result.run_data.values is not None:
        values = [loaded.values(state) for state in range(loaded.spaces.n_states)]
        np.testing.assert_array_equal(np.squeeze(values), result.values()[0])


@pytest.mark.parametrize("compiled", [True, False])
def test_user_agent_matches_run_with_costs_durations_terminations_and_pauses(compiled, tmp_path):
    agent_class = type("PausingAgent", (PausingAgent,), {"compiled": compiled})
    expected = rr.run(EpisodicCostTask(), agent_class(), steps=200, runs=3, seed=SEED, compiled=False).learner(2)
    live, task = LiveAgent(agent_class(), EpisodicCostTask(), seed=SEED, run=2), EpisodicCostTask().build()[0]
    rng, state = rr.Stream(derive_stream_states(SEED, [2], StreamOwner.TASK)[0]), 0
    live.start(state)
    for step in range(200):
        state, cost = task.step(state, live.action, rng)
        flags = {"terminated": task.terminated, "truncated": task.truncated}
        action = live.step(state, cost=cost, duration=task.duration, **flags)
        if step in (50, 51):
            live.save(tmp_path / "agent")
            live = LiveAgent.load(tmp_path / "agent", agent_class)
        assert (action is None) == any(flags.values())
        if action is None:
            live.start(state := 0)
    np.testing.assert_array_equal(live.learner.rewards, expected.rewards)
    assert live.reward_rate == -expected.rate


def test_learn_from_user_actions_matches_hand_computation():
    live = LiveAgent(rr.DifferentialQ(alpha=0.5, eta=0.5), n_states=3, n_actions=2)
    live.learn(0, 1, 1, 4.0)  # δ = 4, so Q(0, 1) = 2 and R̄ = 1
    with pytest.raises(rr.InputError, match="finite"):
        live.learn(2, 0, 0, np.nan)  # rejected before it starts a new stream
    live.step(0, 2.0, action=0)  # δ = 2 − 1 + 2 = 3, so Q(1, 0) = 1.5 and R̄ = 1.75
    live.learn(2, 1, 1, 1.25)  # a new stream: δ = 1.25 − 1.75 + 1.5 = 1, so Q(2, 1) = 0.5 and R̄ = 2
    assert [live.values(state).tolist() for state in range(3)] == [[0, 2], [1.5, 0], [0, 0.5]]
    assert (live.reward_rate, live.steps) == (2, 3)


def test_predictor_weights_user_actions_by_importance_ratio():
    live = LiveAgent(rr.TD(alpha=0.5, target=(1.0, 0.0), behavior=(0.5, 0.5)), n_states=3, n_actions=2)
    live.learn(0, 0, 1, 3.0)  # ρ = 2
    live.learn(1, 1, 2, 3.0)  # ρ = 0
    assert (live.values(0)[0], live.values(1)[0]) == (3, 0)


def test_learn_starts_new_stream_after_gap():
    starts = []
    agent_class = type(
        "InterpretedAgent", (PausingAgent,), {"compiled": False, "start": lambda self, state, rng: starts.append(state)}
    )
    live = LiveAgent(agent_class(), n_states=4, n_actions=2)
    for state, next_state in [(0, 1), (1, 2), (3, 0), (0, 1)]:
        live.learn(state, 1, next_state, 0.0)
    assert starts == [0, 3]


INVALID_CALLS = [
    (lambda live: live.step(1, np.nan), "finite"),
    (lambda live: live.step(1, -np.inf), "finite"),
    (lambda live: live.step(1, 10**400), "finite"),
    (lambda live: live.step(1, "2"), "finite"),
    (lambda live: live.step(1), "reward must be"),
    (lambda live: live.step(44, 1.0), "from 0 to 43"),
    (lambda live: live.step(-1, 1.0), "from 0 to 43"),
    (lambda live: live.step(1.5, 1.0), "an integer"),
    (lambda live: live.step(1, 1.0, action=2), "from 0 to 1"),
    (lambda live: live.step(1, 1.0, duration=2), "timed=True"),
    (lambda live: live.step(1, 1.0, terminated=True), "episodic=True"),
    (lambda live: live.step(1, cost=1.0), "objective"),
    (lambda live: live.start(44), "from 0 to 43"),
    (lambda live: live.step(1, 1.0, action=1 - live.action), "only from its own actions"),
    (lambda live: live.learn(7, 0, 8, 1.0), "only from its own actions"),
    (lambda live: live.learn(7, 0, 44, 1.0), "from 0 to 43"),
]


def test_invalid_call_leaves_agent_unchanged(tmp_path):
    live, (env, observation) = LiveAgent(rr.Sarsa(lam=0.5), "access-control"), start_environment("access-control")
    with pytest.raises(rr.InputError, match="call start"):
        live.step(0, 1.0)
    live.start(observation)
    run_steps(live, env, 100)
    before = take_snapshot(live, tmp_path)
    for call, message in INVALID_CALLS:
        with pytest.raises(rr.InputError, match=message):
            call(live)
    assert take_snapshot(live, tmp_path) == before


@pytest.mark.parametrize("observation", [[0.0] * 5, [np.nan] * 6, [0, 0, 0, 0, 0, np.inf], [1e39] * 6, 0.0, "x", None])
def test_step_rejects_invalid_real_observation(observation):
    live = LiveAgent(CASES["tiles-and-traces"][1], "puck-world")
    live.start(np.ones(6, np.float32))
    before = compute_fingerprint(live.learner)
    with pytest.raises(rr.InputError, match="6 finite numbers"):
        live.step(observation, 1.0)
    assert compute_fingerprint(live.learner) == before


def test_step_validates_action_mask_cost_and_duration():
    description = {"n_states": 2, "n_actions": 2, "allowed": [[0, 1], [1, 1]], "objective": "cost", "timed": True}
    live = LiveAgent(
        type("InterpretedAgent", (PausingAgent,), {"compiled": False, "act": lambda *_: 1})(), **description
    )
    live.start(0)
    for keywords, message in [
        ({"cost": 1, "duration": 1, "action": 0}, "does not allow"),
        ({"reward": 1, "duration": 1}, "minimizes costs"),
        ({"cost": 1}, "duration must be"),
        ({"cost": 1, "duration": 0}, "above 0"),
    ]:
        with pytest.raises(rr.InputError, match=message):
            live.step(1, **keywords)
    assert live.steps == 0


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({}, "needs a task"),
        ({"n_actions": 2, "n_state": 3}, "did you mean 'n_states'"),
        ({"task": "taxi", "n_actions": 2}, "not both"),
        ({"n_actions": 2, "n_states": 3, "episodic": True}, "Continuing"),
        ({"task": "taxi", "seed": -1}, "seed"),
    ],
)
def test_constructor_rejects_invalid_description(keywords, message):
    with pytest.raises(rr.InputError, match=message):
        LiveAgent("differential-q", **keywords)


def test_divergence_raises_error():
    live = LiveAgent(rr.QLearning(alpha=1e6), "access-control")
    with pytest.raises(RewardRateError, match="diverged"):
        [live.learn(0, 0, 1, -1.0) for _ in range(200)]


def test_deep_copy_learns_independently():
    live = LiveAgent("differential-q", "access-control")
    live.start(0)
    clone = copy.deepcopy(live)
    clone.step(1, 8.0)
    assert (clone.values(0).any(), live.values(0).any(), live.steps) == (True, False, 0)


class RandomSetupAgent(PausingAgent):
    compiled = False

    def setup(self, spaces):
        super().setup(spaces)
        self.rate = np.random.normal()  # noqa: NPY002


def test_random_setup_follows_seed_and_run():
    expected = rr.run("two-loop", RandomSetupAgent(), steps=1, runs=2, seed=SEED, compiled=False)[0]
    rates = [LiveAgent(RandomSetupAgent(), "two-loop", seed=SEED, run=run).reward_rate for run in range(2)]
    assert rates == expected.samples("rate_estimate").tolist()
    assert rates[0] != rates[1]
