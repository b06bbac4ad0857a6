"""A part of the interface that would be ignored is an error, unless the class uses the name for itself."""

import numpy as np
import pytest

import rewardrate as rr
from rewardrate.engine import task_attributes


class IntegerTask(rr.Task):
    n_states, n_actions = 2, 2

    def step(self, state, action, rng):
        return 0, 1.0


class RealTask(rr.Task):
    n_actions = 2
    low, high = (0.0,), (1.0,)

    def start(self, rng):
        return (0.0,)

    def step(self, state, action, rng):
        return (0.0,), 1.0


def run_agent(task, agent="differential-q"):
    return rr.run(task, agent, steps=10, runs=1, workers=1, compiled=False)


def assign_duration(self, state, action, rng):
    self.duration = 2.0
    return 0, 1.0


def assign_terminated(self, state, action, rng):
    self.terminated = True
    return 0, 1.0


@pytest.mark.parametrize(
    ("base", "name", "value", "message"),
    [
        (RealTask, "allowed", np.ones((1, 2), bool), "allowed would be ignored"),
        (RealTask, "allowed", lambda self, state: [True, False], "allowed would be ignored"),
        (RealTask, "action_masks", lambda self: [True, False], "action_masks would be ignored"),
        (RealTask, "is_allowed", lambda self, state: [True, False], r"\(self, state, action\)"),
        (IntegerTask, "allowed", lambda self, state: [True, False], "not a method"),
        (IntegerTask, "features", np.eye(2), "features would be ignored"),
        (IntegerTask, "low", (0.0,), "low would be ignored"),
        (IntegerTask, "duration", 2.0, "does not create self.duration"),
        (IntegerTask, "step", assign_duration, "does not create self.duration"),
        (IntegerTask, "step", assign_terminated, "does not create self.terminated"),
        (rr.tasks.TwoLoop, "start", lambda self, rng: 1, "start would be ignored"),
        (rr.tasks.TwoLoop, "setup", lambda self: None, "setup would be ignored"),
        (rr.tasks.TwoLoop, "is_allowed", lambda self, state, action: action == 0, "is_allowed would be ignored"),
        (rr.tasks.TwoLoop, "allowed", np.eye(9, 2, dtype=bool), "allowed would be ignored"),
        (rr.tasks.TwoLoop, "objective", "cost", "objective would be ignored"),
        (rr.tasks.TwoLoop, "duration", 2.0, "duration would be ignored"),
    ],
)
def test_ignored_task_member_is_an_error(base, name, value, message):
    with pytest.raises(rr.InputError, match=message):
        run_agent(type("UserTask", (base,), {name: value, "__module__": __name__}))


def test_task_may_use_interface_names_for_itself():
    class Prices(IntegerTask):
        low: float = 2.0
        high: float = 3.0

        def setup(self):
            self.spread = self.high - 2

        def is_allowed(self, price, discount):
            return price - discount >= self.low

        def step(self, state, action, rng):
            return 0, self.spread * self.is_allowed(2.5, 0.5)

    class Declared(rr.tasks.FiniteTask):
        start: int = 1
        n_states = 2

        def declare(self):
            return rr.MDP.from_arrays(np.eye(2)[None], np.array([[0.0], [1.0]]), start=np.eye(2)[self.start])

    assert run_agent(Prices).metrics["reward"].mean == run_agent(Declared).metrics["reward"].mean == 1


def test_tabulated_mask_that_changes_is_an_error():
    flags = [True]

    class Closure(IntegerTask):
        def is_allowed(self, state, action):
            return action == 0 or flags[0]

        def step(self, state, action, rng):
            flags[0] = False
            return 0, 1.0

    with pytest.raises(rr.InputError, match=r"is_allowed\(state=0, action=1\) changed"):
        run_agent(Closure)


def test_large_mask_is_tabulated_by_compiled_code(monkeypatch):
    class Triangular(IntegerTask):
        def is_allowed(self, state, action):
            return action <= state

    monkeypatch.setattr(task_attributes, "_MAX_INTERPRETED_PAIRS", 0)
    assert Triangular().build()[1].allowed.tolist() == [[True, False], [True, True]]


@pytest.mark.parametrize("method", ["setup", "start", "values", "reward_rate", "learn"])
def test_ignored_agent_method_is_an_error(method):
    def do_nothing(self, *arguments):
        pass

    with pytest.raises(rr.InputError, match=f"{method} would never be called"):
        run_agent(IntegerTask, type("UserAgent", (rr.DifferentialQ,), {method: do_nothing, "__module__": __name__}))
