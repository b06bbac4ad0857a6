"""The algorithms and options that the dissertation proposes, against the exact solver. Most runs are uncompiled.

`MODEL` is deterministic, so where the target is too, or is an expectation, a constant step size converges exactly.
"""

import numpy as np
import pytest

import rewardrate as rr
from rewardrate import theory
from rewardrate.agents import DiffGQ1, EmphaticTD, TreeBackupQ, TreeBackupTD, TrueOnlineSarsa, TrueOnlineTD
from rewardrate.tasks import ModelTask
from rewardrate.tasks.replay import Replay

# Action 0 advances around a ring of 4 states. Action 1 returns to state 0, and from there skips to state 2.
MODEL = rr.MDP.from_arrays(
    np.eye(4)[[[1, 2, 3, 0], [2, 0, 0, 0]]],
    [[1, 0], [-1, 3], [2, 0.5], [5, 0]],
    allowed=np.array([[1, 1], [1, 1], [1, 1], [1, 0]], bool),
)
OPTIMUM, UNIFORM = rr.evaluate(MODEL, rr.solve(MODEL).policy), rr.evaluate(MODEL)
RING = np.eye(2)[[0, 0, 0, 0]]  # the policy that always advances
RING_EVALUATION = rr.evaluate(MODEL, RING)
OFF_POLICY = {"target": RING, "behavior": (0.8, 0.2)}
LAMBDAS = (0.9, 0.0, 1.0, 0.4)
FEATURES = np.array([[1, 0], [0.5, 0.5], [0, 0.2], [1, 1]])

# Action j leads to state j, and staying in state 1 pays 1. The one feature is 1 in state 0 and 2 in state 1.
COUNTEREXAMPLE = rr.MDP.from_arrays(np.eye(2)[[[0, 0], [1, 1]]], [[0, 0], [0, 1]])
COUNTEREXAMPLE_PARAMS = {"features": [[1], [2]], "target": (0, 1), "behavior": (0.5, 0.5), "alpha": 0.05}


def run_agent(agent, task=MODEL, steps=2500, measure="none"):
    """Return the final R̄ and values of one uncompiled run."""
    setting = rr.run(task, agent, steps=steps, runs=1, compiled=False, measure=measure)[0]
    return setting.samples("rate_estimate")[0], setting.values()[0]


def assert_equal_up_to_constant(actual, expected, tolerance=1e-3):
    is_allowed = np.isfinite(expected)
    assert np.array_equal(np.isfinite(actual), is_allowed)
    assert np.ptp(actual[is_allowed] - expected[is_allowed]) < tolerance


@pytest.mark.parametrize(
    "agent",
    [
        TreeBackupQ(alpha=0.2, lam=0.8, epsilon=0.7),
        TreeBackupQ(alpha=0.2, lam=LAMBDAS, behavior=(0.5, 0.5)),
        rr.RVIQ(alpha=0.2, epsilon=1, reference="exact-max"),
        rr.RVIQ(alpha=0.2, epsilon=1, reference="min"),
        rr.RVIQ(alpha=0.2, epsilon=1, reference="mean", initial_values=9),
        rr.RVIQ(alpha=0.2, epsilon=1, reference="max", initial_values=9),
        rr.DifferentialQ(alpha=0.2, epsilon=1, initial_values=9, initial_rate=-4),
        TrueOnlineSarsa(alpha=0.2, lam=0.7, epsilon=1, epsilon_decay=0.99),
    ],
    ids=repr,
)
def test_control_finds_the_optimal_rate(agent):
    rate, values = run_agent(agent)
    assert rate == pytest.approx(OPTIMUM.rate, abs=1e-3)
    if agent.handles_off_policy:
        assert_equal_up_to_constant(values, OPTIMUM.action_values)


@pytest.mark.parametrize(("reference", "extremum"), [("exact-max", np.max), ("min", np.min)])
def test_exact_reference_equals_the_extremum_at_every_step(reference, extremum, create_learner):
    rng = np.random.default_rng(0)
    learner = create_learner(rr.RVIQ(alpha=0.5, reference=reference, initial_values=rng.normal(size=(4, 2))), MODEL)
    for state in rng.integers(3, size=200):
        learner.start(state, None)
        learner.learn(rr.Step(state, rng.integers(2), rng.normal(), rng.integers(4), 1.0, False), None)
        assert learner.reward_rate() == extremum(learner.q.weights[np.isfinite(learner.q.weights)])


@pytest.mark.parametrize(
    "agent",
    [
        TreeBackupTD(alpha=0.2, lam=0.8, behavior=(0.7, 0.3)),
        TreeBackupTD(alpha=0.2, lam=lambda state: LAMBDAS[state], behavior=(0.7, 0.3)),
        DiffGQ1(alpha=0.2, behavior=(0.7, 0.3)),
    ],
    ids=lambda agent: type(agent).__name__,
)
def test_action_value_prediction_finds_a_stochastic_target(agent):
    rate, values = run_agent(agent, steps=4000)
    assert rate == pytest.approx(UNIFORM.rate, abs=1e-3)
    assert_equal_up_to_constant(values, UNIFORM.values)


@pytest.mark.parametrize(
    "agent",
    [
        TrueOnlineTD(lam=0.8, target=RING),
        TrueOnlineTD(lam=LAMBDAS, target=RING),
        EmphaticTD(lam=0.5, **OFF_POLICY),
        rr.DifferentialTD(lam=LAMBDAS, **OFF_POLICY),
        rr.DifferentialTD(lam=0.5, reference="max", eta=0.5, **OFF_POLICY),
        rr.DifferentialTD(n=3, reference="min", eta=0.5, **OFF_POLICY),
    ],
    ids=lambda agent: type(agent).__name__,
)
def test_state_value_prediction_finds_a_deterministic_target(agent):
    rate, values = run_agent(agent)
    assert rate == pytest.approx(RING_EVALUATION.rate, abs=1e-3)
    assert_equal_up_to_constant(values, RING_EVALUATION.values)
    if reference := agent.params.get("reference"):
        assert rate == agent.eta * getattr(values, reference)()


def test_state_dependent_lambda_selects_the_linear_fixed_point():
    exact, constant = (theory.td_fixed_point(MODEL, RING, lam=lam, features=FEATURES) for lam in (LAMBDAS, 0.575))
    agent = TrueOnlineTD(alpha=0.01, decay=1 - 1e-5, lam=LAMBDAS, features=FEATURES, target=RING)
    assert rr.run(MODEL, agent, steps=500_000, runs=1).values()[0] == pytest.approx(exact.values, abs=0.01)
    assert abs(constant.values - exact.values).max() > 0.1


@pytest.mark.parametrize(
    "agent",
    [
        rr.DifferentialTD(adaptive_eta=True, lam=0.5, **OFF_POLICY),
        rr.AverageCostTD(adaptive_eta=True, target=RING),
        rr.TD(adaptive_eta=True, gamma=0.5, centering="exact", **OFF_POLICY),
    ],
    ids=lambda agent: type(agent).__name__,
)
def test_adaptive_eta_finds_a_shifted_rate(agent):
    """β = 1/n forgets the first rewards, which are up to 3.25 from the rate, only polynomially."""
    rate, _ = run_agent(agent, ModelTask(MODEL, shift=1000))
    assert rate == pytest.approx(1000 + RING_EVALUATION.rate, abs=0.05)


def test_adaptive_eta_follows_a_change_of_the_rewards(create_learner):
    learner, rng = create_learner(rr.DifferentialTD(adaptive_eta=True), MODEL), np.random.default_rng(0)
    for mean_reward in (0, 3):
        for reward in rng.normal(mean_reward, 1, 2000):
            learner.learn(rr.Step(0, 0, reward, 0, 1.0, False), None)
        assert learner.reward_rate() == pytest.approx(mean_reward, abs=0.1)  # the sample mean would end at 1.5


@pytest.mark.parametrize("lam", [0, 0.3])
def test_off_policy_linear_td_diverges_on_the_counterexample(lam):
    agent = rr.DifferentialTD(lam=lam, **COUNTEREXAMPLE_PARAMS)
    assert rr.run(COUNTEREXAMPLE, agent, steps=2500, runs=1, compiled=False)[0].diverged


@pytest.mark.parametrize("agent", [EmphaticTD(lam=0.3), DiffGQ1()], ids=repr)
def test_agent_converges_on_the_counterexample(agent):
    setting = rr.run(COUNTEREXAMPLE, agent.replace(**COUNTEREXAMPLE_PARAMS), steps=200_000, runs=8)[0]
    exact = rr.evaluate(COUNTEREXAMPLE, [1, 1])
    assert setting.samples("rate_estimate") == pytest.approx([exact.rate] * 8, abs=1e-3)
    for values in setting.values():
        assert_equal_up_to_constant(values, exact.values)


def test_mean_follow_on_trace_reweights_to_the_target_distribution(create_learner):
    """At β = 0.99, d_b F is 0.01 d_b + 0.99 d_π, since each action decides the next state."""
    agent, rng = EmphaticTD(alpha=1e-3, target=(0.25, 0.75), behavior=(0.75, 0.25)), rr.Stream(3)
    learner, state = create_learner(agent, COUNTEREXAMPLE), 0
    for _ in range(5000):
        action = learner.act(state, rng)
        learner.learn(rr.Step(state, action, 0.0, action, 1.0, False), rng)
        state = action
    assert learner.follow_on.means * [0.75, 0.25] == pytest.approx([0.255, 0.745], rel=0.25)


@pytest.mark.parametrize("gamma", [0.1, 0.8])
def test_exact_centering_learns_the_centered_values_of_the_greedy_policy(gamma):
    policy = theory.solve_discounted(MODEL, gamma=gamma).policy
    agent = rr.QLearning(gamma=gamma, alpha=0.2, eta=0.125, epsilon=1)
    rate, values = run_agent(agent.replace(centering="exact"))
    expected = theory.centered_values(MODEL, policy, gamma=gamma).action_values
    assert rate == pytest.approx(rr.evaluate(MODEL, policy).rate, abs=1e-3)
    assert values[np.isfinite(values)] == pytest.approx(expected[np.isfinite(expected)], abs=1e-3)
    assert abs(run_agent(agent)[0] - rate) > 0.1


def test_exact_centering_learns_the_centered_values_of_a_target():
    rate, values = run_agent(rr.TD(gamma=0.7, lam=0.5, eta=0.125, centering="exact", **OFF_POLICY))
    assert rate == pytest.approx(RING_EVALUATION.rate, abs=1e-3)
    assert values == pytest.approx(theory.centered_values(MODEL, RING, gamma=0.7).values, abs=1e-3)


@pytest.mark.parametrize("lam", [0, 0.5])
def test_bias_weight_equals_a_constant_feature(lam):
    agent = rr.TD(gamma=0.7, alpha=0.05, lam=lam, **OFF_POLICY)
    with_constant = agent.replace(features=np.column_stack((np.eye(4), np.full(4, 2))))
    rate, values = run_agent(agent.replace(bias_feature=2), steps=100)
    assert values + rate / 0.3 == pytest.approx(run_agent(with_constant, steps=100)[1], abs=1e-8)


@pytest.mark.parametrize("agent", [rr.QLearning(epsilon=1), rr.Sarsa(lam=0.5, behavior=RING)], ids=["q", "sarsa"])
def test_bias_weight_learns_the_discounted_values(agent):
    rate, values = run_agent(agent.replace(gamma=0.8, alpha=0.2, bias_feature=1))
    if agent.handles_off_policy:
        exact = theory.solve_discounted(MODEL, gamma=0.8)
    else:
        exact = theory.discounted_values(MODEL, RING, gamma=0.8)
    assert rate > 0.5
    assert values[:, 0] + rate / 0.2 == pytest.approx(exact.action_values[:, 0], abs=1e-3)


def test_td_scaling_converges_and_is_invariant_to_the_units():
    """With a softmax policy, the actions depend on the scale of the values."""
    agent = rr.DifferentialQ(alpha=0.3, eta=0.5, scaling="td")
    rate, values = run_agent(agent.replace(epsilon=1), steps=10_000)  # the values lag σ by about 1/steps
    assert rate == pytest.approx(OPTIMUM.rate, abs=0.01)
    assert_equal_up_to_constant(values, OPTIMUM.action_values, 0.05)
    tasks = MODEL, ModelTask(MODEL, scale=1000, shift=5000)
    (_, values), (_, scaled_values) = (run_agent(agent.replace(temperature=1), task, 300) for task in tasks)
    assert scaled_values == pytest.approx(1000 * values, rel=1e-6)


def test_td_scaling_measures_td_errors_and_not_rewards(create_learner):
    """Rewards alternate between ±10 with unit noise, so the TD errors at the solution have a deviation near 1."""
    learner = create_learner(rr.DifferentialQ(alpha=0.1, scaling="td"), COUNTEREXAMPLE)
    for index, noise in enumerate(np.random.default_rng(0).normal(size=20_000)):
        state = index % 2
        learner.learn(rr.Step(state, 0, 20 * state - 10 + noise, 1 - state, 1.0, False), None)
        learner.learner.q.weights[:, 1] = -np.inf  # only action 0 is evaluated
    assert 1 < learner.compute_std() < 1.5


@pytest.mark.parametrize("objective", ["reward", "cost"])
def test_initial_estimates_are_in_the_units_of_the_task(objective):
    """The solver's values and rate have zero TD error, so learning leaves them unchanged."""
    model = rr.MDP.from_arrays(np.eye(2)[[[0, 0], [1, 1]]], [[2, 0], [3, 4]], objective=objective)
    exact = rr.evaluate(model, rr.solve(model).policy)
    agent = rr.DifferentialQ(epsilon=1, initial_values=exact.action_values, initial_rate=exact.rate)
    rate, values = run_agent(agent, model, 20)
    assert rate == pytest.approx(exact.rate)
    assert values == pytest.approx(exact.action_values)


def test_initial_values_offset_the_fixed_point_of_relative_q():
    agent = rr.agents.RelativeQ(alpha=0.3, gamma=0.8, epsilon=1)
    assert run_agent(agent.replace(initial_values=9))[1] == pytest.approx(run_agent(agent)[1], abs=1e-3)


def test_uncentered_gamma_one_requires_an_explicit_eta():
    rate, values = run_agent(rr.TD(gamma=1, eta=0), rr.MDP.from_arrays([[[1]]], [[2]]), 400)
    assert (rate, values[0]) == (0, pytest.approx(0.1 * 400 * 2))
    with pytest.raises(rr.InputError, match="pass eta=0 explicitly"):
        rr.TD(gamma=1)


@pytest.mark.usefixtures("disable_compilation")
@pytest.mark.parametrize(
    "agent",
    [
        rr.QLearning(centering="exact", eta=0.5, scaling="td", temperature=1),
        rr.TD(centering="exact", adaptive_eta=True, lam=LAMBDAS, **OFF_POLICY),
        rr.Sarsa(bias_feature=1, lam=LAMBDAS, initial_values=np.arange(8).reshape(4, 2), initial_rate=1),
        rr.RVIQ(reference="min", initial_values=-1),
        rr.DifferentialTD(reference="max", lam=0.5),
        EmphaticTD(lam=0.5, **OFF_POLICY),
        DiffGQ1(ridge=0.1, features=FEATURES),
    ],
    ids=lambda agent: type(agent).__name__,
)
def test_saved_agent_continues_unchanged(agent, tmp_path):
    simulator = ModelTask(MODEL).build()[0]

    def run_steps(live, state):
        rates = []
        for _ in range(40):
            state, reward = simulator.step(state, live.action, rr.Stream())
            live.step(state, reward)
            rates.append(live.reward_rate)
        return state, rates

    live = rr.LiveAgent(agent, MODEL)
    live.start(0)
    state, _ = run_steps(live, 0)
    live.save(tmp_path / "agent")
    assert run_steps(rr.LiveAgent.load(tmp_path / "agent"), state) == run_steps(live, state)


@pytest.mark.parametrize("agent", [TreeBackupQ(alpha=0.2, lam=0.8), TreeBackupTD(alpha=0.2, lam=0.8)], ids=repr)
def test_tree_backup_replays_a_log_without_its_behavior(agent, tmp_path):
    simulator, rng, state, rows = ModelTask(MODEL).build()[0], rr.Stream(), 0, ["state,action,reward,next_state"]
    for _ in range(500):
        action = int(state < 3 and rng.random() < 0.3)
        next_state, reward = simulator.step(state, action, rng)
        rows.append(f"{state},{action},{reward},{next_state}")
        state = next_state
    (tmp_path / "log.csv").write_text("\n".join(rows))
    rate, _ = run_agent(agent, Replay(tmp_path / "log.csv"))
    assert rate == pytest.approx((OPTIMUM if isinstance(agent, TreeBackupQ) else UNIFORM).rate, abs=1e-3)


@pytest.mark.parametrize(
    ("task", "name", "params", "message"),
    [
        (MODEL, "sarsa", {"lam": (0.5, 0.5)}, r"one entry for each of the task's states \(4\), not 2"),
        (MODEL, "sarsa", {"lam": 1}, r"lam must be a number in \[0, 1\)"),
        (MODEL, "td", {"lam": lambda state: state}, r"lam\(2\) must be a number in \[0, 1\], not 2"),
        (MODEL, "td", {"lam": LAMBDAS, "visit_power": 1}, "cannot be combined with lam="),
        ("catcher", "sarsa", {"lam": LAMBDAS}, "pass a function"),
        ("catcher", "sarsa", {"lam": lambda state: 2}, "lam returned 2"),
        ("catcher", "differential-td", {"reference": "max"}, "requires a finite task"),
        ("catcher", "rvi-q", {"reference": "exact-max"}, "requires a table"),
        ("catcher", "sarsa", {"features": "raw", "initial_values": 1}, "requires a table or tile coding"),
        (MODEL, "sarsa", {"initial_values": (1, 2)}, r"shape \(4, 2\).*got shape \(2,\)"),
        (MODEL, "sarsa", {"initial_values": np.nan}, "must be finite"),
        (MODEL, "sarsa", {"initial_values": "high"}, "must be a number"),
        (MODEL, "sarsa", {"initial_values": 1, "scaling": "td"}, "scaling='td' cannot be combined with initial_values"),
        (MODEL, "differential-q", {"initial_rate": 1, "debias": True}, "cannot be combined with initial_rate=1"),
        (MODEL, "td", {"initial_rate": 1, "centering": "oracle"}, "cannot be combined with initial_rate=1"),
        (MODEL, "differential-td", {"adaptive_eta": True, "eta": 1}, "cannot be combined with eta=1"),
        (MODEL, "differential-td", {"reference": "max", "variant": 2}, "cannot be combined with variant='2'"),
        (MODEL, "q-learning", {"centering": "exact"}, "set eta > 0"),
        (MODEL, "q-learning", {"centering": "exact", "eta": 1, "gamma": 1}, "requires gamma < 1"),
        (MODEL, "q-learning", {"bias_feature": 1, "eta": 1}, "cannot be combined with eta=1"),
        (MODEL, "td", {"bias_feature": 1, "gamma": 1}, "requires gamma < 1"),
        (MODEL, "true-online-td", OFF_POLICY, "on-policy only"),
        (MODEL, "tree-backup-td", {"behavior": RING}, "lacks coverage"),
        (MODEL, "diff-gq1", {"visit_power": 1}, "cannot be combined with visit_power=1"),
        (MODEL, "diff-gq1", {"ridge": 10, "alpha": 0.1}, "ridge × alpha must be below 1"),
    ],
)
def test_invalid_combination_is_rejected(task, name, params, message):
    with pytest.raises(rr.InputError, match=message):
        rr.run(task, rr.agents.load(name, **params), steps=2, runs=1, compiled=False)
