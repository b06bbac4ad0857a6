import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.wrappers import RecordEpisodeStatistics, TimeLimit

from rewardrate.errors import InputError
from rewardrate.gym import Continuing


class CountdownEnv(gymnasium.Env):
    """Counts 3, 2, 1, 0 with a reward of 1 per step; at 0 it terminates, or else returns `truncated`."""

    observation_space = gymnasium.spaces.Discrete(4)
    action_space = gymnasium.spaces.Discrete(1)

    def __init__(self, terminates=True):
        self.terminates = terminates

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count = 3
        return self.count, {"count": self.count}

    def step(self, action):
        self.count = max(self.count - 1, 0)
        done = self.count == 0
        return (
            self.count,
            1.0,
            done and self.terminates,
            done and not self.terminates,
            {"count": self.count, "done": done},
        )


def run_steps(env, step_count, seed=0, action=0):
    env.reset(seed=seed)
    return [env.step(action) for _ in range(step_count)]


def test_continuing_resets_and_subtracts_cost_at_termination():
    steps = run_steps(Continuing(CountdownEnv(), reset_cost=5), 6)
    assert [step[:4] for step in steps] == [(2, 1, False, False), (1, 1, False, False), (3, -4, False, False)] * 2
    assert steps[2][4] == {"count": 3, "done": True, "restarted": True}


def test_continuing_removes_nested_time_limits():
    inner = RecordEpisodeStatistics(gymnasium.make("Pendulum-v1"))
    env = Continuing(TimeLimit(inner, 50), reset_cost=1)
    unlimited = gymnasium.make("Pendulum-v1", max_episode_steps=-1)
    steps, expected = (run_steps(variant, 450, action=np.ones(1, np.float32)) for variant in (env, unlimited))
    assert [step[1:] for step in steps] == [step[1:] for step in expected]
    assert env.spec.max_episode_steps is None


def test_continuing_returns_truncation_unless_ignored():
    assert run_steps(Continuing(CountdownEnv(terminates=False), 5), 3)[-1][:4] == (0, 1, False, True)
    assert run_steps(Continuing(CountdownEnv(terminates=False), 5, ignore_truncation=True), 5)[-1][:4] == (
        0,
        1,
        False,
        False,
    )


def test_continuing_resets_are_seeded_and_distinct():
    def collect_reset_observations(seed):
        steps = run_steps(Continuing(gymnasium.make("CartPole-v1"), reset_cost=1), 100, seed)
        return [tuple(observation) for observation, *_, info in steps if info.get("restarted")]

    assert collect_reset_observations(1) == collect_reset_observations(1) != collect_reset_observations(2)
    assert len(set(collect_reset_observations(1))) == len(collect_reset_observations(1)) > 5


def test_continuing_causes_no_autoreset_steps_in_vector_env():
    envs = gymnasium.vector.SyncVectorEnv([lambda: Continuing(CountdownEnv(), reset_cost=5)] * 2)
    steps = run_steps(envs, 6, action=np.zeros(2, int))
    assert [step[1].tolist() for step in steps] == [[1, 1], [1, 1], [-4, -4]] * 2


@pytest.mark.filterwarnings("ignore:.*WARN")
def test_continuing_passes_env_checker_and_rebuilds_from_spec():
    env = Continuing(gymnasium.make("CartPole-v1"), reset_cost=7)
    check_env(env, skip_render_check=True)
    assert {step[1] for step in run_steps(gymnasium.make(env.spec), 50)} == {1, -6}


@pytest.mark.parametrize("cost", [float("nan"), float("inf"), "10", None])
def test_continuing_rejects_invalid_reset_cost(cost):
    with pytest.raises(InputError, match="reset_cost must be a finite number"):
        Continuing(CountdownEnv(), reset_cost=cost)


def test_continuing_rejects_non_environment():
    with pytest.raises(InputError, match=r"env must be a single gymnasium\.Env"):
        Continuing("CartPole-v1", reset_cost=1)
