"""`evaluate_every`: the greedy policy's rate at checkpoints."""

import numpy as np
import pytest

import rewardrate as rr


class Bandit(rr.Task):
    """Action a costs a + 1, plus `noise`; action 0 is masked. It has real-valued states, and so no model."""

    noise: float = 0.0
    objective = "cost"
    n_actions, low, high = 3, [0.0], [1.0]

    def setup(self):
        self.duration = 2.0

    def start(self, rng):
        return (0.0,)

    def is_allowed(self, state, action):
        return action > 0

    def step(self, state, action, rng):
        return (0.0,), action + 1 + self.noise * rng.random()


class InterpretedBandit(Bandit):
    compiled = False


class Switching(rr.Agent):
    """Prefers action 0, then 2 before step 10 and 1 from then on. Its `values` has a side effect on `act`."""

    handles_durations = True

    def setup(self, spaces):
        self.step_count, self.call_count = 0, 0

    def values(self, state):
        self.call_count += 1
        return np.array([99.0, self.step_count, 9.5])

    def act(self, state, rng):
        return 1 + (rng.integers(2) + self.call_count) % 2

    def learn(self, step, rng):
        self.step_count += 1


class Steering(rr.Task):
    action_low, action_high, low, high = [-1.0], [1.0], [0.0], [1.0]

    def start(self, rng):
        return (0.0,)

    def step(self, state, action, rng):
        return (0.0,), action[0]


class Drifting(rr.Agent):
    """Its deterministic action is a tenth of the step count."""

    handles_continuous_actions = True

    def setup(self, spaces):
        self.mean = np.zeros(1)

    def values(self, state):
        return self.mean

    def act(self, state, rng):
        return self.mean + rng.normal()

    def learn(self, step, rng):
        self.mean += 0.1


def assert_same_learning(actual, expected):
    for name in ("reward", "rate_estimate"):
        assert np.array_equal(actual.curves(name), expected.curves(name))


@pytest.mark.parametrize("compiled", [False, True])
def test_exact_rates_equal_those_of_shorter_runs(compiled):
    def run_steps(steps, **options):
        return rr.run("access-control", "differential-q", steps=steps, runs=5, compiled=compiled, **options)[0]

    setting, unevaluated = run_steps(250, evaluate_every=100), run_steps(250)
    assert setting.get_curve_steps("policy_rate").tolist() == [100, 200, 250]
    expected = np.transpose([run_steps(steps).samples("policy_rate") for steps in (100, 200, 250)])
    assert setting.curves("policy_rate") == pytest.approx(expected, rel=1e-12)
    assert_same_learning(setting, unevaluated)
    assert np.array_equal(setting.values(), unevaluated.values())
    assert setting.evaluation_steps is None


@pytest.mark.parametrize(("task", "compiled"), [(Bandit(), False), (Bandit(), True), (InterpretedBandit(), True)])
def test_simulation_follows_the_masked_greedy_policy_and_leaves_learning_unchanged(task, compiled):
    options = {"steps": 20, "runs": 2, "compiled": compiled}
    setting = rr.run(task, Switching(), evaluate_every=6, evaluation_steps=10, **options)[0]
    assert setting.curves("policy_rate").tolist() == [[1.5, 1, 1, 1]] * 2
    assert setting.samples("policy_rate").tolist() == [1, 1]
    assert_same_learning(setting, rr.run(task, Switching(), **options)[0])


def test_simulation_has_its_own_random_numbers():
    class Fixed(Switching):
        def act(self, state, rng):
            return 2

    setting = rr.run(Bandit(noise=1), Fixed(), steps=8, runs=3, evaluate_every=4, evaluation_steps=8, compiled=False)[0]
    first, second = setting.curves("policy_rate").T
    assert np.array_equal(first, second)
    assert len({*first, *setting.samples("reward")}) == 6


def test_continuous_policy_is_deterministic_and_clipped():
    setting = rr.run(Steering(), Drifting(), steps=12, runs=1, evaluate_every=4, evaluation_steps=5, compiled=False)[0]
    assert setting.curves("policy_rate")[0] == pytest.approx([0.4, 0.8, 1])


def test_sweep_file_command_and_storage_agree(tmp_path, cli):
    (tmp_path / "study.toml").write_text('task = "two-loop"\nagent = "differential-q"\nsteps = 50\nevaluate_every = 20')
    expected = rr.sweep(tmp_path / "study.toml")[0].curves("policy_rate")
    for options in ([], ["--evaluate-every", 20]):
        cli("run", "two-loop", "differential-q", "--steps", 50, "--out", tmp_path / "out", *options)
    unevaluated, evaluated = rr.load(tmp_path / "out")
    assert (unevaluated.evaluate_every, evaluated.evaluate_every, evaluated.version) == (None, 20, 1)
    assert expected.shape == (10, 3)
    assert np.array_equal(evaluated.curves("policy_rate"), expected)
    assert evaluated.learner(1).reward_rate() == evaluated.samples("rate_estimate")[1]


@pytest.mark.parametrize(
    ("agent", "options", "message"),
    [
        ("differential-q", {"evaluate_every": 0}, "evaluate_every must be an integer"),
        ("differential-q", {"evaluate_every": 11}, "at most steps=10"),
        ("differential-q", {"evaluation_steps": 5}, "no effect without evaluate_every"),
        ("differential-q", {"evaluate_every": 5, "evaluation_steps": 5}, "evaluated exactly"),
        ("differential-td", {"evaluate_every": 5}, "prediction agent"),
        (type("NoValues", (Switching,), {"values": rr.Agent.values})(), {"evaluate_every": 5}, "define the method"),
    ],
)
def test_option_without_effect_is_rejected(agent, options, message):
    with pytest.raises(rr.InputError, match=message):
        rr.run("two-loop", agent, steps=10, **options)


def test_dask_workers_return_checkpoints_and_recorded_metrics(assert_results_equal):
    from distributed import Client

    class Recording(Switching):
        metric_names = ("loss",)

        def learn(self, step, rng):
            super().learn(step, rng)
            self.record_metric("loss", step.reward)

    options = {"steps": 20, "runs": 2, "evaluate_every": 8, "evaluation_steps": 5, "compiled": False}
    study = rr.Study(Bandit(noise=1), Recording(), **options)
    loopback = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(processes=False, n_workers=1, threads_per_worker=1, **loopback) as client:
        result = rr.sweep(study, client=client)
    assert {"loss", "policy_rate"} <= result[0].run_data.curves.keys()
    assert_results_equal(result, rr.sweep(study))
