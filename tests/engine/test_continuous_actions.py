"""Continuous actions and image-shaped states, in runs, environments, live agents and frozen policies."""

import math

import gymnasium
import numpy as np
import pytest

import rewardrate as rr
from rewardrate.gym import TaskEnv


class Tracking(rr.Task):
    """Pays −|u − (0.5, 3)|², and overwrites its arguments."""

    action_low, action_high = -1.0, (1.0, 2.0)
    low, high = (0.0,), (1.0,)

    def start(self, rng):
        return (0.0,)

    def step(self, state, action, rng):
        reward = -((action[0] - 0.5) ** 2) - (action[1] - 3.0) ** 2
        action[:] = 99.0
        state[0] = 1.0 - state[0]
        return state, reward


class GaussianBandit(rr.Agent):
    """REINFORCE on the mean of a Gaussian."""

    alpha: float = 0.002

    def setup(self, spaces):
        self.mean, self.sample = np.zeros(spaces.action_size), np.zeros(spaces.action_size)
        self.last_action = np.zeros(spaces.action_size)
        self.rate, self.state_change, self.largest_action = 0.0, 0.0, 0.0

    def act(self, state, rng):
        for i in range(len(self.mean)):
            self.sample[i] = rng.normal(self.mean[i], 0.3)
        return self.sample

    def learn(self, step, rng):
        error = step.reward - self.rate
        self.rate += 10 * self.alpha * error
        self.mean += self.alpha * error * (self.sample - self.mean) / 0.3**2
        self.state_change += abs(step.next_state[0] - step.state[0])
        self.last_action[:] = step.action
        self.largest_action = max(self.largest_action, step.action.max())

    def values(self, state):
        return self.mean


def create_constant_agent(action, **attributes):
    members = {"act": lambda self, state, rng: action, "learn": lambda self, step, rng: None}
    return type("Constant", (rr.Agent,), members | attributes)()


def run_interpreted(task, agent, steps=5):
    return rr.run(task, agent, steps=steps, runs=1, workers=1, compiled=False)


def test_run_clips_actions_protects_steps_from_the_task_and_matches_interpreted_run():
    result = rr.run(Tracking(), GaussianBandit(), steps=3000, runs=1, workers=1)
    learner = result[0].learner()
    assert (learner.largest_action, learner.state_change) == (2.0, 3000)
    assert learner.mean[0] == pytest.approx(0.5, abs=0.15)
    assert run_interpreted(Tracking(), GaussianBandit(), 3000)[0].learner().mean == pytest.approx(learner.mean)


def test_frozen_policy_takes_the_clipped_deterministic_action():
    class Interpreted(GaussianBandit):
        compiled = False

    result = run_interpreted(Tracking(), Interpreted(), 3000)
    frozen, mean = rr.freeze(result), result[0].learner().mean
    assert mean[1] > 2
    assert frozen((0.0,)).tolist() == [mean[0], 2.0]
    assert frozen.arrays()["mean"].tolist() == mean.tolist()
    assert run_interpreted(Tracking(), frozen)[0].curves("reward")[0, 0] == pytest.approx(-1 - (mean[0] - 0.5) ** 2)
    with pytest.raises(rr.InputError, match="continuous actions from"):
        run_interpreted("continuous-pendulum", frozen)


def test_live_agent_on_environment_matches_run_and_continues_after_loading(tmp_path):
    env, live = TaskEnv(Tracking()), rr.LiveAgent(GaussianBandit(), action_low=-1, action_high=(1, 2), low=0, high=1)
    assert env.action_space == gymnasium.spaces.Box(np.float32([-1, -1]), np.float32([1, 2]))
    action = live.start(env.reset(seed=0)[0])
    for step in range(200):
        action = live.step(*env.step(action)[:2])
        if step == 100:
            live.save(tmp_path / "agent.npz")
            live = rr.LiveAgent.load(tmp_path / "agent.npz", GaussianBandit)
            assert live.action.tolist() == action.tolist()
    assert live.values([0]) == pytest.approx(run_interpreted(Tracking(), GaussianBandit(), 200)[0].learner().mean)
    live.step([0], 0.0, action=[0, 1.9])
    assert live.learner.last_action.tolist() == [0, 1.9]
    with pytest.raises(rr.InputError, match="action must be 2 finite numbers"):
        live.step([0], 0.0, action=[0, math.nan])


@pytest.mark.parametrize(
    ("action", "message"),
    [((0.0, math.nan), "entry 1 is NaN"), ((0.0,), "1 numbers, not 2"), (1, "must be a float, or an array")],
)
def test_invalid_action_is_an_error(action, message):
    with pytest.raises(rr.InputError, match=message):
        run_interpreted(Tracking(), create_constant_agent(action))


def test_nan_action_of_an_agent_with_an_infinite_rate_counts_as_divergence():
    result = run_interpreted(Tracking(), create_constant_agent((math.nan, 0.0), rate=math.inf))
    assert result[0].diverged == 1


@pytest.mark.parametrize(
    "attributes",
    [
        {"action_low": 1.0, "action_high": 1.0},
        {"action_high": math.inf},
        {"action_low": math.nan},
        {"action_low": (0, 0, 0)},
        {"action_high": None},
        {"action_low": "low"},
        {"action_low": (), "action_high": ()},
        {"n_actions": 2},
        {"is_allowed": lambda self, state, action: True},
    ],
)
def test_invalid_action_description_is_an_error(attributes):
    with pytest.raises(rr.InputError, match=r"action_(low|high)|cannot be masked"):
        type("Invalid", (Tracking,), attributes)().build()


def test_discrete_agent_is_rejected():
    with pytest.raises(rr.InputError, match="needs discrete actions"):
        run_interpreted(Tracking(), "differential-q")


def test_environment_receives_actions_in_its_own_shape_and_dtype():
    class Matrix(gymnasium.Env):
        action_space = gymnasium.spaces.Box(-1, 1, (2, 2), np.float32)
        observation_space = gymnasium.spaces.Box(0, 255, (2, 2, 3), np.uint8)

        def reset(self, seed=None, options=None):
            return self.observation_space.high, {}

        def step(self, action):
            assert action in self.action_space
            return self.observation_space.high, float(action[1, 0]), False, False, {}

    assert run_interpreted(Matrix, create_constant_agent((0.0, 0.0, 0.25, 7.0)))[0].curves("reward")[0, 0] == 0.25


class Pixel(rr.Task):
    """A lit pixel moves along the second row of an image. The reward is the action times its column."""

    action_low, action_high = 0.0, 1.0
    low, high = np.zeros((2, 3)), 1.0

    def start(self, rng):
        image = np.zeros((2, 3))
        image[1, 0] = 1.0
        return image

    def step(self, state, action, rng):
        column = state[1].argmax()
        state[1, column], state[1, (column + 1) % 3] = 0.0, 1.0
        return state, action[0] * column


@pytest.mark.parametrize("compiled", [False, True])
def test_task_works_with_images_and_agent_with_flattened_states(compiled):
    class LastPixel(rr.Agent):
        def act(self, state, rng):
            return state[5]

        def learn(self, step, rng):
            pass

    result = rr.run(Pixel(), LastPixel(), steps=3, bins=3, runs=1, workers=1, compiled=compiled)
    assert result[0].curves("reward").tolist() == [[0, 0, 2]]
