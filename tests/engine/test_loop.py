"""The same seed gives the same numbers, however the runs are executed."""

import random
import signal
import threading
import time
import tracemalloc

import numpy as np
import pytest

import rewardrate as rr
from rewardrate.experiments.execution import trial_runner
from rewardrate.tasks import AccessControl, RandomWalk, Taxi


def have_equal_curves(a, b):
    return all(np.array_equal(a[0].curves(name), b[0].curves(name)) for name in ("reward", "rate_estimate"))


def test_results_do_not_depend_on_workers_slices_or_run_count(monkeypatch):
    def run_access_control(**options):
        return rr.run(AccessControl(), rr.DifferentialQ(), **{"steps": 3000, "runs": 11, "workers": 1} | options)

    first = run_access_control()
    assert have_equal_curves(first, run_access_control(workers=3))
    assert np.array_equal(first.values()[:2], run_access_control(runs=2).values())
    assert np.array_equal(first.values(), run_access_control(bins=7).values())
    assert not have_equal_curves(first, run_access_control(seed=1))
    assert len(set(first[0].samples())) == 11
    monkeypatch.setattr(trial_runner, "SLICE_SECONDS", 0)
    assert have_equal_curves(first, run_access_control())


@pytest.mark.parametrize(
    ("task", "agent"),
    [
        (AccessControl(), rr.DifferentialQ()),
        (AccessControl(), rr.QLearning(eta=0.1, debias=True)),
        (Taxi(), rr.Sarsa(lam=0.5, eta=0.1, temperature=2, decay=0.999)),
        (RandomWalk(), rr.DifferentialTD(lam=0.7)),
    ],
    ids=repr,
)
def test_compiled_equals_interpreted(task, agent):
    compiled_result, interpreted_result = (
        rr.run(task, agent, steps=1000, runs=2, compiled=compiled) for compiled in (True, False)
    )
    assert have_equal_curves(compiled_result, interpreted_result)
    assert np.array_equal(compiled_result.values(), interpreted_result.values())


class MatchingTask(rr.Task):
    n_states, n_actions = 2, 2

    def step(self, state, action, rng):
        return rng.integers(2), rng.normal() + (state == action)


class InterpretedMatchingTask(MatchingTask):
    compiled = False

    def setup(self):
        self.log = {"actions": []}

    def step(self, state, action, rng):
        self.log["actions"].append(action)
        return super().step(state, action, rng)


def test_interpreted_task_matches_compiled_task():
    assert have_equal_curves(
        *(rr.run(task, rr.DifferentialQ(), steps=2000, runs=2) for task in (MatchingTask(), InterpretedMatchingTask()))
    )


def test_interpreted_task_seeds_and_restores_global_generators():
    class GlobalGeneratorTask(InterpretedMatchingTask):
        def step(self, state, action, rng):
            return random.randrange(2), np.random.rand()  # noqa: NPY002

    before = random.getstate()
    first, second = (rr.run(GlobalGeneratorTask(), rr.DifferentialQ(), steps=500, runs=2) for _ in range(2))
    assert have_equal_curves(first, second)
    assert len(set(first[0].samples())) == 2
    assert random.getstate() == before


def test_agents_get_common_random_numbers():
    class RandomRewardTask(MatchingTask):
        def step(self, state, action, rng):
            return 0, rng.random()

    greedy, uniform = rr.run(RandomRewardTask(), rr.DifferentialQ(), steps=100, runs=3, grid={"epsilon": [0, 1]})
    assert np.array_equal(greedy.curves(), uniform.curves())


class PausingAgent(rr.Agent):
    """Records the step of each pause."""

    def setup(self, spaces):
        self.steps, self.next_pause, self.pauses = 0, 3, np.zeros(0)

    def act(self, state, rng):
        return 0

    def learn(self, step, rng):
        self.steps += 1

    def wants_pause(self):
        return self.steps == self.next_pause

    def pause(self):
        self.next_pause, self.pauses = 10 * self.next_pause, np.append(self.pauses, self.steps)


@pytest.mark.parametrize(
    ("task", "compiled"), [(MatchingTask(), True), (InterpretedMatchingTask(), True), (MatchingTask(), False)]
)
def test_agent_pauses_at_requested_steps_and_grows_arrays(task, compiled):
    result = rr.run(task, PausingAgent(), steps=4000, runs=2, compiled=compiled)
    assert list(result.learner(1).pauses) == [3, 30, 300, 3000]


def test_curves_are_means_over_bins():
    class StepCountTask(InterpretedMatchingTask):
        def step(self, state, action, rng):
            self.log["actions"].append(action)
            return 0, len(self.log["actions"])

    setting = rr.run(StepCountTask(scale=2, shift=1), rr.DifferentialQ(), steps=7, runs=1, bins=3)[0]
    assert list(setting.bin_ends) == [2, 4, 7]
    assert list(setting.curves()[0]) == [4, 8, 13]
    assert setting.metrics["reward"].mean == 9


def test_memory_does_not_grow_with_steps():
    def measure_peak_memory(steps):
        tracemalloc.start()
        rr.run(MatchingTask(), rr.DifferentialQ(), steps=steps, runs=1)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    rr.run(MatchingTask(), rr.DifferentialQ(), steps=1, runs=1)
    assert measure_peak_memory(10**7) < measure_peak_memory(1000) + 10**6


def test_keyboard_interrupt_stops_every_worker():
    rr.run(AccessControl(), rr.DifferentialQ(), steps=1, runs=1)
    before = threading.active_count()
    previous_handler = signal.signal(
        signal.SIGINT, signal.default_int_handler
    )  # a background job starts out ignoring it
    threading.Timer(0.5, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        rr.run(AccessControl(), rr.DifferentialQ(), steps=10**10, runs=2, workers=2)
    signal.signal(signal.SIGINT, previous_handler)
    deadline = time.monotonic() + 10
    while threading.active_count() > before and time.monotonic() < deadline:
        time.sleep(0.05)
    assert threading.active_count() <= before
