import numpy as np
import pytest

import rewardrate as rr
from rewardrate.engine.metrics import PredictionErrors
from rewardrate.tasks import RandomWalk, RandomWalk7, TwoLoop, TwoState
from rewardrate.values.stores import Table
from rewardrate.values.traces import DenseTraces, LazyTraces, create_traces


@pytest.mark.parametrize("lam", [0.01, 0.1, 0.7, 0.99])
@pytest.mark.parametrize(("traces_class", "n_actions"), [(LazyTraces, 2), (DenseTraces, 1)])
def test_traces_match_dense_reference(traces_class, n_actions, lam):
    rng, traces = np.random.default_rng(0), create_traces(Table(8, n_actions), lam)
    assert type(traces) is traces_class
    w, z = np.zeros((8, n_actions)), np.zeros((8, n_actions))
    for _ in range(1500):
        state, action, amount = rng.integers(8), rng.integers(n_actions), rng.normal()
        rho = rng.choice([0, 0.5, 1, 1.3], p=[0.01, 0.2, 0.3, 0.49])
        z *= rho * lam
        z[state, action] += rho
        w += amount * z
        traces.accumulate(state, action, rho * lam, rho)
        traces.apply_update(amount)
    assert np.array([traces.at(state).copy() for state in range(8)]) == pytest.approx(w, abs=1e-8)


def test_lazy_traces_keep_only_active_rows():
    learner = rr.run(RandomWalk(states=100_000), rr.DifferentialTD(lam=0.7), runs=1, measure="none").learner()
    assert 0 < learner.q.active_row_count < 100


def test_negligible_lambda_matches_one_step_td():
    one_step, traced = rr.run(RandomWalk(), "differential-td", steps=3000, runs=2, grid={"lam": [0, 1e-12]})
    assert traced.values() == pytest.approx(one_step.values(), abs=1e-9)
    assert abs(one_step.values()).max() > 0.3


@pytest.mark.parametrize("agent", [rr.DifferentialTD(lam=0.7), rr.DifferentialQ()], ids=repr)
def test_one_hot_linear_values_equal_tabular_values(agent):
    table, linear = rr.run(RandomWalk(states=35), agent, steps=3000, runs=2, grid={"features": [None, np.eye(35)]})
    assert np.array_equal(linear.values(), table.values())


def test_measuring_errors_does_not_change_learning():
    measured, unmeasured = (
        rr.run(RandomWalk(), rr.DifferentialTD(lam=0.7), steps=3000, measure=measure) for measure in ("errors", "none")
    )
    assert np.array_equal(measured.values(), unmeasured.values())
    assert "rmsve" not in unmeasured.metrics


def test_errors_are_measured_before_each_step():
    agent = rr.DifferentialTD(lam=0.7)
    long_run, short_run = (rr.run(RandomWalk(shift=3), agent, steps=steps, runs=1, bins=400)[0] for steps in (301, 300))
    exact = rr.evaluate(RandomWalk(shift=3).model)
    error = short_run.values()[0] - exact.values
    assert long_run.curves("rmsve")[0, 0] == pytest.approx(0.406202, abs=1e-6)
    assert long_run.curves("rmsve")[0, -1] == pytest.approx(
        np.sqrt(exact.stationary @ (error - exact.stationary @ error) ** 2)
    )
    assert long_run.curves("rre")[0, -1] == pytest.approx((short_run.samples("rate_estimate")[0] - 3) ** 2)


@pytest.mark.parametrize("gamma", [1, 0.9])
@pytest.mark.parametrize("offset", [0, 1e6])
def test_squared_error_is_accurate_with_large_offset(gamma, offset):
    rng = np.random.default_rng(0)
    true_values = rng.normal(size=7)
    distribution, noise = rng.dirichlet(np.ones(7)), 1e-3 * rng.normal(size=7)
    metric = PredictionErrors(true_values, distribution, 0.0, gamma)
    values = np.append(true_values + noise + offset, 0)
    rate = 0.0 if gamma == 1 else -offset * (1 - gamma)
    error = noise - distribution @ noise * (gamma == 1)
    assert metric.compute_squared_error(values, rate) == pytest.approx(distribution @ error**2, rel=1e-6)


def test_errors_of_large_model_are_cached_between_measurements():
    task = RandomWalk(states=1001)
    exact = rr.evaluate(task.model)
    result = rr.run(task, "differential-td", steps=50, runs=1, bins=7)  # too short to reach a reward
    assert result[0].curves("rmsve")[0] == pytest.approx([np.sqrt(exact.stationary @ exact.values**2)] * 7)


def test_linear_td_converges_to_fixed_point_within_bound_of_theorem_4_1():
    task, lam = RandomWalk7(), 0.7
    position = np.arange(7) - 3.0
    features = np.column_stack([position / 3, (position / 3) ** 3])
    agent = rr.DifferentialTD(alpha=0.02, eta=0.5, lam=lam, decay=1 - 5e-6, features=features)
    learned = rr.run(task, agent, steps=1_000_000, runs=8, measure="none").values()
    fixed_point = rr.theory.td_fixed_point(task.model, lam=lam, features=features).values
    assert (abs(learned.mean(axis=0) - fixed_point) <= 4 * learned.std(axis=0, ddof=1) / np.sqrt(8) + 1e-12).all()

    exact = rr.evaluate(task.model)
    sqrt_stationary = np.sqrt(exact.stationary)

    def compute_distance(basis, target):
        """Return the d-weighted distance from `target` to the span of `basis` and the constant vector."""
        columns = sqrt_stationary[:, None] * np.column_stack([basis, np.ones(7)])
        weighted_target = sqrt_stationary * target
        return np.linalg.norm(columns @ np.linalg.lstsq(columns, weighted_target)[0] - weighted_target)

    # τ is the contraction factor of the λ-step transition matrix on vectors with mean zero.
    chain = task.model.transitions.toarray().reshape(7, 2, 7).mean(axis=1)
    multi_step = (1 - lam) * chain @ np.linalg.inv(np.eye(7) - lam * chain) - exact.stationary
    tau = np.linalg.norm(sqrt_stationary[:, None] * multi_step / sqrt_stationary, 2)
    error = compute_distance(np.empty((7, 0)), learned.mean(axis=0) - exact.values)
    min_error = compute_distance(features, exact.values)
    assert 0.1 < min_error <= error <= min_error / np.sqrt(1 - tau**2)


@pytest.mark.parametrize("g", [None, tuple(np.linspace(0, 2, 19))])
def test_algorithm_2_maintains_equation_4_22(g):
    agent = rr.DifferentialTD(eta=0.05, lam=0.6, behavior=(0.6, 0.4), g=g)
    result = rr.run(RandomWalk(), agent, steps=5000, runs=3, measure="none")
    assert result[0].samples("rate_estimate") == pytest.approx(0.05 * result.values() @ (g or np.ones(19)), abs=1e-8)


def test_algorithm_1_off_diverges_where_algorithm_2_converges(assert_estimate_matches):
    agent = rr.DifferentialTD(alpha=0.001, eta=1, lam=0.5, behavior=(0.9, 0.1))
    variant_1_off, default = rr.run(TwoState(), agent, steps=200_000, runs=20, grid={"variant": ["1-off", None]})
    assert (variant_1_off.diverged, default.diverged) == (20, 0)
    assert_estimate_matches(default.metrics["rate_estimate"], 0.5)


def test_n_step_td_evaluates_state_dependent_policy(assert_estimate_matches):
    target = {state: "right" if state < 5 else {"left": 0.5, "right": 0.5} for state in range(7)}
    agent = rr.DifferentialTD(alpha=0.1, eta=0.1, decay=0.99995, n=3, target=target, behavior=(0.3, 0.7))
    setting = rr.run(RandomWalk7(), agent, steps=150_000, runs=8)[0]
    assert setting.target_rate == pytest.approx(rr.evaluate(RandomWalk7().model, target).rate)
    assert_estimate_matches(setting.metrics["rate_estimate"], setting.target_rate)
    assert setting.curves("rmsve")[:, -1].mean() < setting.curves("rmsve")[:, 0].mean() / 10


TWO_LOOP_PARAMS, RANDOM_WALK_PARAMS = {"alpha": 0.2, "decay": 0.9995}, {"eta": 0.03, "decay": 0.99975}


@pytest.mark.parametrize(
    ("task", "agent", "expected", "expected_se"),
    [
        (TwoLoop(), rr.DifferentialTD(eta=0.25, **TWO_LOOP_PARAMS), 0.035, 0.002),
        (TwoLoop(), rr.AverageCostTD(eta=1, **TWO_LOOP_PARAMS), 0.090, 0.002),
        (TwoLoop(), rr.DifferentialTD(eta=0.5, behavior=(0.9, 0.1), **TWO_LOOP_PARAMS), 0.085, 0.004),
        (RandomWalk(), rr.DifferentialTD(alpha=0.6, **RANDOM_WALK_PARAMS), 0.093, 0.0014),
        (RandomWalk(), rr.DifferentialTD(alpha=0.3, lam=0.7, **RANDOM_WALK_PARAMS), 0.081, 0.0014),
    ],
    ids=repr,
)
def test_rmsve_matches_reference_value(assert_estimate_matches, task, agent, expected, expected_se):
    assert_estimate_matches(rr.run(task, agent, steps=10_000, runs=100).metrics["rmsve"], expected, expected_se)


def test_discounted_td_reports_errors_and_values_for_another_gamma(assert_estimate_matches):
    agent = rr.TD(alpha=0.04, gamma=0.9, decay=0.99999)
    uncentered = rr.run(RandomWalk7(), agent, steps=50_000, runs=48, bins=50_000)[0]
    assert uncentered.curves("rmsve")[0, 0] == pytest.approx(2.769171)
    assert_estimate_matches(uncentered.metrics["rmsve"], 0.26, 0.003)
    oracle = rr.run(RandomWalk7(), agent.replace(centering="oracle"), steps=3, runs=1)[0]
    assert oracle.curves("rmsve")[0, 0] == pytest.approx(1.190926)
    assert oracle.values(gamma=0.99) == pytest.approx(oracle.values() + 25)


def test_off_policy_centering_converges_to_theoretical_rate(assert_estimate_matches):
    agent = rr.TD(alpha=0.01, eta=1 / 40, gamma=0.9, behavior=(0.3, 0.7))
    value, simple = rr.run(RandomWalk7(), agent, steps=200_000, runs=32, grid={"centering": ["value", "simple"]})
    assert_estimate_matches(value.metrics["rate_estimate"], 0.1826)
    assert_estimate_matches(simple.metrics["rate_estimate"], 0.523276)


@pytest.mark.parametrize(
    ("agent", "message"),
    [
        (rr.DifferentialTD(behavior=(1, 0)), "in state '0' it never takes action 'right'"),
        (rr.AverageCostTD(behavior=(0.6, 0.4)), "on-policy only"),
        (rr.DifferentialTD(variant="1", behavior=(0.6, 0.4)), "on-policy only"),
        (rr.DifferentialTD(target=(0.6, 0.6)), "target: .* sum to 1"),
        (rr.DifferentialTD(g=(1, 1)), "one entry for each"),
    ],
)
def test_run_rejects_invalid_prediction_parameters(agent, message):
    with pytest.raises(rr.InputError, match=message):
        rr.run(RandomWalk(), agent)
