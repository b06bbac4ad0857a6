"""Data outside the state: a dependence on it is refused, and the search for a model in `run` leaves no trace in it."""

import itertools
from collections import Counter, deque
from types import SimpleNamespace

import numpy as np
import pytest

import rewardrate as rr
from rewardrate.enumeration import try_build_mdp

LOG, COUNTS, REWARDS = [], np.zeros(1), {"by_action": [0.0, 1.0]}
STEP_COUNT = 0
THRESHOLD = 10**6  # more steps than enumeration takes


class Coin(rr.Task):
    compiled = False
    n_states = n_actions = 2

    def step(self, state, action, rng):
        return rng.integers(2), float(self.get_reward(action))


def create_task(get_reward, **attributes):
    return type("Variant", (Coin,), {"get_reward": get_reward, "setup": lambda self: vars(self).update(attributes)})()


def count_in_new_attribute(self, action):
    self.count = getattr(self, "count", 0) + 1
    return self.count > THRESHOLD


def count_in_class(self, action):
    type(self).count = getattr(self, "count", 0) + 1
    return self.count > THRESHOLD


def count_in_global(self, action):
    global STEP_COUNT
    STEP_COUNT += 1
    return STEP_COUNT > THRESHOLD


def count_in_namespace(self, action):
    self.memory.count += 1
    return self.memory.count > THRESHOLD


def count_by_action(self, action):
    self.memory[action] += 1
    return self.memory[action] > THRESHOLD


def count_by_length(self, action):
    self.memory.append(action)
    return len(self.memory) > THRESHOLD


def delay_action(self, action):
    self.memory.append(action)
    return self.memory.popleft()


@pytest.mark.parametrize(
    ("get_reward", "memory", "name"),
    [
        (count_in_new_attribute, None, "self.count"),
        (count_in_class, None, "self.count"),
        (count_in_global, None, "STEP_COUNT"),
        (count_in_namespace, SimpleNamespace(count=0), "count"),
        (count_by_action, Counter(), "self.memory"),
        (count_by_length, [], "self.memory"),
        (delay_action, deque([0] * 5000), "self.memory"),
        (lambda self, action: next(self.memory) > THRESHOLD, itertools.repeat(0), "self.memory"),
    ],
)
def test_dependence_that_appears_only_after_many_steps_is_rejected(get_reward, memory, name):
    with pytest.raises(rr.InputError, match=f"can depend on .*{name}"):
        rr.solve(create_task(get_reward, memory=memory))


def record_action(self, action):
    if LOG is not None:
        LOG.append(action)
    COUNTS[0] += 1
    return action


def test_log_that_is_never_read_is_accepted():
    assert rr.solve(create_task(record_action)).rate == pytest.approx(1)


def test_run_records_only_its_own_steps_in_globals():
    LOG.clear()
    COUNTS.fill(0)
    rr.run(create_task(record_action), "differential-q", steps=50, runs=1, workers=1)
    assert len(LOG) == COUNTS[0] == 50


class Plant:
    """A device that copies of the task share."""

    def __init__(self):
        self.level, self.commands = 0, []

    def __deepcopy__(self, memo):
        return self

    def apply(self, action):
        self.level += action
        self.commands.append(action)
        return action


def test_shared_object_and_closure_are_restored():
    plant, call_count = Plant(), 0

    def drive_plant(self, action):
        nonlocal call_count
        call_count += 1
        return self.plant.apply(action)

    assert try_build_mdp(*create_task(drive_plant, plant=plant).build()) is None
    assert (plant.level, plant.commands, call_count) == (0, [], 0)


def test_task_with_output_takes_no_step(tmp_path, capsys):
    path = tmp_path / "steps.txt"
    for get_reward in (lambda self, action: path.write_text("step"), lambda self, action: print(action) or 0):
        assert try_build_mdp(*create_task(get_reward).build()) is None
    assert not path.exists()
    assert not capsys.readouterr().out


def test_global_generator_is_not_advanced():
    state = np.random.get_state()  # noqa: NPY002
    assert try_build_mdp(*create_task(lambda self, action: np.random.rand()).build()) is None  # noqa: NPY002
    np.testing.assert_equal(np.random.get_state(), state)  # noqa: NPY002


def test_task_that_only_reads_globals_has_a_model():
    model = try_build_mdp(*create_task(lambda self, action: np.sqrt(REWARDS["by_action"][action])).build())
    assert model.expected_reward.tolist() == [0, 1, 0, 1]
