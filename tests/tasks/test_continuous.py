"""Checks the tasks with real-valued states against known trajectories and the rates of simple policies."""

import numpy as np
import pytest

import rewardrate as rr
from rewardrate import tasks


def create_simulator(task, **attributes):
    simulator, _ = task.build()
    simulator.start(rr.Stream())
    vars(simulator).update(attributes)
    return simulator


def take_actions(simulator, actions):
    """Take `actions` and return the last state and reward."""
    rng = rr.Stream()
    return [simulator.step(None, action, rng) for action in actions][-1]


def test_small_puck_world_matches_reference_trajectory():
    state, reward = take_actions(
        create_simulator(tasks.SmallPuckWorld(), x=0.85, y=0.5, goal_x=0.2, goal_y=0.3), [1] * 10 + [2] * 5
    )
    expected = [0.8790317, 0.5190247, -0.0016832, 0.0090488, -0.6134815]
    assert [*state[:2], state[2] * 0.025, state[3] * 0.025, reward] == pytest.approx(expected, abs=1e-7)


def test_puck_world_matches_reference_trajectory():
    state, reward = take_actions(
        create_simulator(tasks.PuckWorld(), x=4.4, y=2.5, goal_x=1.0, goal_y=1.5), [3] * 10 + [0] * 5
    )
    assert [*state[:4], reward] == pytest.approx([4.4819246, 2.4549518, -0.0052267, -0.0794625, -3.6105030], abs=1e-7)


def test_puck_world_resamples_goal_every_300_steps():
    simulator, rng = create_simulator(tasks.PuckWorld()), rr.Stream(5)
    goals = [simulator.step(None, 0, rng)[0][4] for _ in range(700)]
    assert list(np.flatnonzero(np.diff(goals)) + 2) == [300, 600]


def test_catcher_matches_reference_trajectory():
    simulator = create_simulator(tasks.Catcher(), fruit_x=120, fruit_y=-30)
    positions = [take_actions(simulator, [action])[0][0] * 256 for action in [1] * 5 + [0] * 5]
    assert positions == [106, 115, 128, 144, 163, 175, 181, 182, 178, 169]
    assert (simulator.velocity, simulator.fruit_y) == pytest.approx((-8.1139, 43), abs=1e-4)


@pytest.mark.parametrize(
    ("task", "angle", "velocity", "reward"),
    [
        (tasks.Pendulum(), 5.552904, -0.145818, -5.816547),
        (tasks.PendulumOriginal(), 5.890834, -0.028125, 0),
        (tasks.PendulumPoke(), 5.890834, -0.028125, 0),
    ],
)
def test_pendulum_matches_reference_trajectory(task, angle, velocity, reward):
    state, actual_reward = take_actions(create_simulator(task), [2] * 5 + [0] * 5)
    assert (*state, actual_reward) == pytest.approx(
        (np.cos(angle), np.sin(angle), velocity / task.velocity_unit, reward), abs=1e-6
    )


def test_pendulum_poke_disturbs_only_near_upright():
    upright, hanging, rng = (
        create_simulator(tasks.PendulumPoke(), angle=np.pi),
        create_simulator(tasks.PendulumPoke()),
        rr.Stream(),
    )
    torques = [upright.sample_disturbance(rng) for _ in range(20_000)]
    assert [torques.count(torque) for torque in (-10, 10)] == pytest.approx([100, 100], abs=40)
    assert not any(hanging.sample_disturbance(rng) for _ in range(2000))


def test_catch_encodes_both_observation_types():
    ball_columns = np.array([4, -1, -1, 1, -1, -1, -1, -1, 3])
    bits, reward = take_actions(
        create_simulator(tasks.Catch(observation="bits"), ball_columns=ball_columns.copy()), [2]
    )
    assert (list(np.flatnonzero(bits[5:]) + 5), reward) == ([9, 21, 48], 1)
    coordinates, reward = take_actions(create_simulator(tasks.Catch(), ball_columns=ball_columns.copy()), [0])
    assert (list(coordinates), reward) == ([1 / 5, 1 / 5, 4 / 10], -1)


def test_windy_catch_wraps_ball_columns():
    ball_columns = np.array([0, -1, -1, -1, -1, -1, -1, -1, 3])
    bits, reward = take_actions(create_simulator(tasks.WindyCatch(), ball_columns=ball_columns, wind_index=1), [1])
    assert (list(np.flatnonzero(bits[5:]) + 5), reward) == ([9, 47, 51], 1)


def test_dancing_catch_swaps_bits_every_10_000_steps():
    simulator = create_simulator(tasks.DancingCatch())
    take_actions(simulator, [1] * 9_999)
    assert list(simulator.permutation) == list(range(50))
    bits, _ = take_actions(simulator, [1])
    assert sorted(simulator.permutation) == list(range(50))
    assert np.count_nonzero(simulator.permutation != np.arange(50)) == 2
    assert bits[simulator.permutation[47]] == 1


class UniformAgent(rr.Agent):
    def setup(self, spaces):
        self.n_actions = spaces.n_actions

    def act(self, state, rng):
        return rng.integers(self.n_actions)

    def learn(self, step, rng):
        pass


class FruitTrackingAgent(UniformAgent):
    def act(self, state, rng):
        return state[2] * 256 > state[0] * 256 + 4 * state[1] * 51.2


@pytest.mark.parametrize(
    ("task", "agent", "expected_rate", "expected_se"),
    [
        (tasks.SmallPuckWorld(), UniformAgent(), -0.3836, 0.0005),
        (tasks.PuckWorld(), UniformAgent(), -2.376, 0.006),
        (tasks.Catcher(), UniformAgent(), -0.313, 0.009),
        (tasks.Catcher(), FruitTrackingAgent(), 0.953, 0.002),
        (tasks.Catch(), UniformAgent(), -0.06, 0),
        (tasks.WindyCatch(), UniformAgent(), -0.06, 0),
        (tasks.Pendulum(), UniformAgent(), -8.519, 0.007),
    ],
    ids=repr,
)
def test_fixed_policy_matches_reference_rate(task, agent, expected_rate, expected_se):
    mean, se = rr.run(task, agent, steps=300_000, runs=12).metrics["reward"]
    assert abs(mean - expected_rate) <= 4 * np.hypot(se, expected_se)
