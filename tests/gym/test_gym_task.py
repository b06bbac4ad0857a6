import json
from typing import ClassVar

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Sequence, Tuple
from gymnasium.wrappers import TimeLimit

import rewardrate as rr
from rewardrate.experiments.execution import scheduler
from rewardrate.gym import GymTask
from rewardrate.jit.fingerprints import compute_fingerprint
from rewardrate.tasks.gym_adapter.spaces import SpaceIndexer


class CounterEnv(gymnasium.Env):
    """Observes its step count, gives `base_reward` plus uniform noise, and terminates at `episode_length`."""

    action_space = Discrete(2, start=5)

    def __init__(self, base_reward=0.0, episode_length=None):
        self.observation_space = Discrete(1000, start=10)
        self.base_reward, self.episode_length = base_reward, episode_length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count = 0
        return 10, {}

    def step(self, action):
        assert action in self.action_space
        self.count += 1
        return 10 + self.count, self.base_reward + self.np_random.random(), self.count == self.episode_length, False, {}


class RandomObservationEnv(gymnasium.Env):
    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = observation_space, action_space

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        assert action in self.action_space
        return self.observation_space.sample(), 1.0, False, False, {}


class RecordingAgent(rr.Agent):
    handles_endings: ClassVar[bool] = True
    compiled = False

    def setup(self, spaces):
        self.spaces, self.events = spaces, []

    def start(self, state, rng):
        self.events.append("start")

    def act(self, state, rng):
        return rng.integers(self.spaces.n_actions)

    def learn(self, step, rng):
        self.events.append((np.copy(step.state).tolist(), np.copy(step.next_state).tolist(), step.terminal))


def record_run(task, steps):
    return rr.run(task, RecordingAgent(), steps=steps, runs=1).learner()


@pytest.fixture
def task_name(monkeypatch):
    """The name of `CounterEnv`, registered with a time limit of 3 steps."""
    spec = gymnasium.envs.registration.EnvSpec("Counter-v0", CounterEnv, max_episode_steps=3)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    return "gym:Counter-v0"


def test_truncation_is_not_terminal_and_restarts_agent(task_name):
    episode = ["start", (0, 1, False), (1, 2, False), (2, 3, False)]
    assert record_run(task_name, 7).events == [*episode, *episode, *episode[:2]]


def test_termination_is_terminal_unless_reset_cost_is_set():
    events = record_run(lambda: CounterEnv(episode_length=2), 3).events
    assert events == ["start", (0, 1, False), (1, 2, True), "start", (0, 1, False)]
    continuing = GymTask(lambda: TimeLimit(CounterEnv(episode_length=2), 1), reset_cost=100)
    assert record_run(continuing, 3).events == ["start", (0, 1, False), (1, 0, False), (0, 1, False)]
    rewards = rr.run(continuing, RecordingAgent(), steps=4, runs=1)[0].curves()[0]
    assert np.floor(rewards).tolist() == [0, -100, 0, -100]


def test_traces_and_replay_do_not_span_truncation():
    def make_env():
        return TimeLimit(CounterEnv(base_reward=1.0), 1)

    # No action is taken in the state after the truncation, so its value stays 0 and each target is one reward.
    sarsa = rr.Sarsa(alpha=1, lam=0.9, epsilon=1)
    values = rr.run(make_env, sarsa, steps=50, runs=1, compiled=False)[0].values()[0]
    assert ((values[0] >= 1) & (values[0] < 2)).all()
    assert not values[1:].any()
    replay = rr.run(make_env, rr.DQN(hidden=(1,), buffer=9), steps=9, runs=1, compiled=False).learner().replay
    assert (set(replay.states), set(replay.next_states), set(replay.terminals)) == ({0}, {1}, {False})


@pytest.mark.parametrize("agent", [rr.DifferentialQ(), rr.QLearning(gamma=1, eta=0.1)])
def test_undiscounted_agent_is_rejected_only_if_episode_terminates(agent):
    assert rr.run(CounterEnv, agent, steps=300, runs=1, compiled=False)[0].diverged == 0
    for episode_length in (2, 250):  # detected by the probe rollout, and during the run
        with pytest.raises(rr.InputError, match=r"Continuing.*reset_cost"):
            rr.run(GymTask(CounterEnv, episode_length=episode_length), agent, steps=300, runs=1, compiled=False)


def test_discounted_agent_handles_termination_after_probe():
    task = GymTask(CounterEnv, episode_length=250)
    learner = rr.run(task, rr.QLearning(eta=0.1), steps=251, runs=1, compiled=False).learner()
    assert learner.estimator.update_scale == pytest.approx(0.01)


def test_runs_are_reproducible_across_worker_processes(task_name, monkeypatch):
    def collect_rewards(**kwargs):
        return rr.run(task_name, RecordingAgent(), steps=20, runs=2, **kwargs)[0].curves()

    single_process_rewards = collect_rewards(workers=1)
    assert len({*single_process_rewards.flat, *collect_rewards(workers=1, seed=1).flat}) == 80
    monkeypatch.setattr(scheduler, "_MIN_STEPS_FOR_PROCESSES", 0)
    np.testing.assert_array_equal(collect_rewards(workers=2), single_process_rewards)


def test_environment_keywords_are_grid_parameters(task_name, cli):
    grid = "task.base_reward=0,10", "task.max_episode_steps=5", "task.shift=100"
    process = cli("run", task_name, "q-learning", *grid, "--steps", 50, "--runs", 1, "--uncompiled", "--json")
    settings = json.loads(process.out)["settings"]
    assert [
        (setting["params"]["task.base_reward"], int(setting["metrics"]["reward"]["mean"])) for setting in settings
    ] == [(0, 100), (10, 110)]
    assert "did you mean 'task.base_reward'" in cli("run", task_name, "q-learning", "task.base_rewrd=1").err
    task = rr.tasks.load(task_name)
    assert (
        compute_fingerprint(task.replace(base_reward=1))
        == compute_fingerprint(rr.tasks.load(task_name, base_reward=1))
        != compute_fingerprint(task)
    )


FINITE_SPACES = {
    "one": (Discrete(3, start=-1), 3),
    "tuple": (Tuple([Discrete(2), Tuple([Discrete(3, start=1)])]), 6),
    "array": (MultiDiscrete([[2, 3], [1, 2]], start=[[1, 0], [0, -1]]), 12),
    "dict": (Dict(a=MultiBinary(2), b=Discrete(3)), 12),
}


@pytest.mark.parametrize(("space", "size"), FINITE_SPACES.values(), ids=FINITE_SPACES)
def test_discrete_spaces_are_indexed_as_states_and_actions(space, size):
    indexer = SpaceIndexer(space)
    elements = [indexer.get_element(index) for index in range(size)]
    assert all(element in space for element in elements)
    assert [indexer.get_index(element) for element in elements] == list(range(size))
    recorder = record_run(lambda: RandomObservationEnv(space, space), 300)
    assert (recorder.spaces.n_states, recorder.spaces.n_actions) == (size, size)
    assert {step[1] for step in recorder.events[1:]} == set(range(size))


@pytest.mark.parametrize(
    ("space", "size"), [(Box(0, 1, (2, 3)), 6), (Tuple([Box(0, 1, (1,)), Discrete(3)]), 4), (MultiBinary(40), 40)]
)
def test_other_observation_spaces_are_flattened(space, size):
    recorder = record_run(lambda: RandomObservationEnv(space, Discrete(2)), 2)
    assert (recorder.spaces.n_states, recorder.spaces.high.tolist()) == (None, [1] * size)
    assert len(recorder.events[1][0]) == size


@pytest.mark.parametrize(
    ("task", "params", "message"),
    [
        ("gym:CartPole-v1", {}, r"task\.low"),
        ("gym:CartPole-v1", {"low": (0, 1)}, "low=.* has 2 entries"),
        ("gym:FrozenLake-v1", {"low": 0}, "are discrete"),
        ("gym:FrozenLake-v1", {"map_name": "3x3"}, "3x3"),
        ("gym:Pendulum-v1", {}, r"needs discrete actions.*ppo, sac"),
        ("gym:CartPol-v1", {}, "CartPole"),
        ("gym:no_such_module:Env-v0", {}, "no_such_module"),
        (lambda: 3, {}, "must return a single gymnasium"),
        (CounterEnv(), {}, "a function that returns"),
        (lambda: RandomObservationEnv(Sequence(Discrete(2)), Discrete(2)), {}, "no fixed size"),
        (lambda: RandomObservationEnv(Discrete(2), MultiBinary(30)), {}, "the limit"),
    ],
)
def test_unsupported_environment_raises_input_error(task, params, message):
    with pytest.raises(rr.InputError, match=message):
        rr.run(rr.tasks.load(task, **params), "q-learning")
