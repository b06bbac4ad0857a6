import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.envs.toy_text import FrozenLakeEnv

from rewardrate import MDP, InputError, solve
from rewardrate.gym import Continuing


def make_lake():
    """The shortest path has 6 steps and reward 1, and the nearest hole is 2 steps away."""
    return gymnasium.make("FrozenLake-v1", is_slippery=False)


class DoubledReward(gymnasium.RewardWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.P = env.unwrapped.P

    def reward(self, reward):
        return 2 * reward


class PenalizedLake(FrozenLakeEnv):
    def step(self, action):
        state, reward, *rest = super().step(action)
        return state, reward - 1, *rest


class StartNearGoal(gymnasium.Wrapper):
    def reset(self, **options):
        _, info = self.env.reset(**options)
        self.unwrapped.s = 14
        return 14, info


def test_from_gymnasium_restarts_after_termination():
    # The shortest path in FrozenLake has 6 steps and reward 1. CliffWalking restarts in state 36.
    lake = gymnasium.make("FrozenLake-v1", is_slippery=False)
    assert solve(MDP.from_gymnasium(lake)).start_rate == pytest.approx(1 / 6)
    assert solve(MDP.from_gymnasium(lake, terminal="absorb")).start_rate == pytest.approx(0, abs=1e-12)
    cliff = MDP.from_gymnasium(gymnasium.make("CliffWalking-v1")).to_frame()
    assert cliff.query("state == 35 and action == 2").next_state.tolist() == [36]


def test_from_gymnasium_requires_start_for_episodic_table():
    table = {0: {0: [(1.0, 1, 0, False)]}, 1: {0: [(1.0, 1, 6, True)]}}
    with pytest.raises(InputError, match="pass `start`"):
        MDP.from_gymnasium(table)
    # Half the episodes take two steps and half take one.
    assert solve(MDP.from_gymnasium(table, start=[0.5, 0.5])).rate == pytest.approx(6 / 1.5)


def test_from_gymnasium_rejects_environment_without_table():
    with pytest.raises(InputError, match="CartPoleEnv has no table P"):
        MDP.from_gymnasium(gymnasium.make("CartPole-v1"))


@pytest.mark.parametrize(("reset_cost", "rate"), [(0.25, 0.75 / 6), (2, 0), (-3, 3 / 2)])
def test_from_gymnasium_subtracts_reset_cost(reset_cost, rate):
    # The outer wrapper never receives a termination.
    env = Continuing(wrappers.RecordEpisodeStatistics(Continuing(make_lake(), reset_cost)), 100)
    assert solve(MDP.from_gymnasium(env)).start_rate == pytest.approx(rate)
    with pytest.raises(InputError, match="contradicts the Continuing wrapper"):
        MDP.from_gymnasium(env, terminal="absorb")


@pytest.mark.parametrize(
    "wrap", [gymnasium.Wrapper, wrappers.FlattenObservation, lambda env: wrappers.FrameStackObservation(env, 2)]
)
def test_from_gymnasium_accepts_wrapper_that_preserves_model(wrap):
    assert solve(MDP.from_gymnasium(wrap(make_lake()))).start_rate == pytest.approx(1 / 6)


@pytest.mark.parametrize(
    "wrap",
    [
        wrappers.NormalizeReward,
        wrappers.Autoreset,
        lambda env: wrappers.ClipReward(env, 0, 0.5),
        lambda env: wrappers.StickyAction(env, 0.25),
        lambda env: wrappers.TransformAction(env, lambda action: 3 - action, env.action_space),
        DoubledReward,
        lambda _: PenalizedLake(),
    ],
)
def test_from_gymnasium_rejects_step_that_can_differ_from_table(wrap):
    env = wrap(make_lake())
    with pytest.raises(InputError, match=f"{type(env).__name__} overrides step"):
        MDP.from_gymnasium(Continuing(env, 1))


def test_from_gymnasium_requires_start_if_wrapper_overrides_reset():
    env = StartNearGoal(make_lake())
    with pytest.raises(InputError, match="StartNearGoal overrides reset"):
        MDP.from_gymnasium(env)
    assert solve(MDP.from_gymnasium(env, start=np.eye(16)[14])).start_rate == pytest.approx(1)


def test_from_gymnasium_prefers_table_of_wrapper():
    env = DoubledReward(make_lake())
    env.P = {
        state: {action: [(p, to, 2 * r, done) for p, to, r, done in outcomes] for action, outcomes in row.items()}
        for state, row in env.P.items()
    }
    assert solve(MDP.from_gymnasium(env)).start_rate == pytest.approx(2 / 6)


def test_from_gymnasium_forbids_marked_actions():
    table = [[[(1.0, 0, -np.inf, False)], [(0.0, 0, 9, False)], [], [(1.0, 0, 2, False)]]]
    assert MDP.from_gymnasium(table).allowed.tolist() == [[False, False, False, True]]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({}, "no states"),
        ({0: 1}, "must be a mapping or a list"),
        ({0: {0: []}}, "no outcomes"),
        ({0: {0: [(1.0, 0, True)]}}, r"state '0', action '0': each outcome must be \(probability, next_state, reward"),
        ({0: {0: (1.0, 0, 1, False)}}, "each outcome must be"),
        ({0: {0: [(1.0, 7, 1, False)]}}, "P has no state '7'"),
    ],
)
def test_from_gymnasium_rejects_malformed_table(table, message):
    with pytest.raises(InputError, match=message):
        MDP.from_gymnasium(table)
