"""Intervals where rows are scarce, selection bias, and weighted rows."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from rewardrate import MDP, evaluate, fit, solve
from rewardrate.mdp import evaluate_log, read_log
from rewardrate.mdp.estimation import batch, posterior

COLUMNS = ["state", "action", "next_state", "cost"]


def make_log(*counted_rows):
    """Each argument is (row count, state, action, next state, cost)."""
    return pd.DataFrame([row for count, *row in counted_rows for _ in range(count)], columns=COLUMNS)


def make_tied_log(n_states, n_actions, row_count, seed):
    """Return a log in which every policy has rate 0."""
    rng = np.random.default_rng(seed)
    states, actions = rng.integers(n_states, size=row_count + 1), rng.integers(n_actions, size=row_count)
    return pd.DataFrame(dict(zip(COLUMNS, (states[:-1], actions, states[1:], rng.normal(size=row_count)), strict=True)))


def test_fit_interval_covers_rate_of_slowly_mixing_queue():
    # At a true coverage of 95%, the probability of covering in fewer than 34 of 40 trials is 0.003.
    capacity, arrival, services, prices = 24, 0.3, (0.27, 0.38), (0, 5)
    lengths, probabilities = np.arange(capacity + 1), np.zeros((2, capacity + 1, capacity + 1))
    for action, service in enumerate(services):
        for step, probability in ((1, arrival), (-1, service), (0, 1 - arrival - service)):
            probabilities[action, lengths, (lengths + step).clip(0, capacity)] += probability
    mdp = MDP.from_arrays(probabilities, lengths[:, None] + prices, objective="cost")
    rng, covered_count = np.random.default_rng(0), 0
    for _ in range(40):
        length, rows = 0, []
        for action, draw in zip(rng.integers(2, size=6000).tolist(), rng.random(6000).tolist(), strict=True):
            next_length = min(max(length + (draw < arrival) - (draw > 1 - services[action]), 0), capacity)
            rows.append((length, action, next_length, length + prices[action]))
            length = next_length
        estimate = fit(pd.DataFrame(rows, columns=COLUMNS))
        true_rate = evaluate(mdp, dict.fromkeys(range(capacity + 1), 1) | dict(estimate.policy)).rate
        covered_count += estimate.interval[0] <= true_rate <= estimate.interval[1]
    assert covered_count >= 34


@pytest.mark.parametrize("max_exact_cost", [posterior.MAX_EXACT_COST, 0], ids=["exact", "linearized"])
def test_interval_of_rare_cost_is_skewed_like_gamma_distribution(monkeypatch, max_exact_cost):
    monkeypatch.setattr(posterior, "MAX_EXACT_COST", max_exact_cost)
    low, high = evaluate_log(make_log((4996, "a", "x", "a", 0), (4, "a", "x", "a", 5000))).interval
    assert low == pytest.approx(stats.gamma.ppf(0.025, 4), abs=0.3)
    assert high == pytest.approx(stats.gamma.ppf(0.975, 4.5), rel=0.1)


def test_interval_includes_failure_seen_only_under_another_action():
    # One failure in the 1,000 rows of `careful` would add 0.8 to its cost. The policy need not name the state "failed".
    log = make_log(
        (1000, "ok", "careful", "ok", 3),
        (995, "ok", "hasty", "ok", 1),
        (5, "ok", "hasty", "failed", 1),
        (5, "failed", "repair", "ok", 800),
    )
    estimate = evaluate_log(log, {"ok": "careful"})
    assert (estimate.rate, list(estimate.mdp.states)) == (3, ["ok"])
    assert 3.8 < estimate.interval[1] < 8


def test_interval_excludes_ordinary_noise_of_another_action():
    log = make_log(*((100, "a", action, "a", cost) for action, cost in zip("xxyy", (0, 2, 500, 2500), strict=True)))
    assert evaluate_log(log, {"a": "x"}).interval == pytest.approx((0.86, 1.14), abs=0.03)


@pytest.mark.parametrize("cost", [0, 7])
def test_interval_has_positive_width_for_constant_rows(cost):
    log = make_log((200, "a", "x", "a", cost))
    for estimate in (fit(log), evaluate_log(log), evaluate_log(log, {"a": "x"})):
        assert cost - 0.1 < estimate.interval[0] < cost < estimate.interval[1] < cost + 0.1


def test_interval_has_positive_width_if_residuals_are_rounding_errors():
    # Each cost is 0.1 plus a difference of potentials, so every TD residual is 0 in exact arithmetic.
    potentials = [0, 0.3, 0.7]
    rows = [(10 + 7 * i + j, i, "x", j, 0.1 + potentials[j] - potentials[i]) for i, j in np.ndindex(3, 3)]
    low, high = evaluate_log(make_log(*rows)).interval
    assert low + 1e-3 < 0.1 < high - 1e-3


@pytest.mark.parametrize("switch_action", ["x", "y"])
def test_interval_allows_single_regime_switch_to_reverse(switch_action):
    rows = [(200, regime, action, regime, cost) for regime, cost in (("calm", 0), ("busy", 10)) for action in "xy"]
    log = make_log(*rows[:2], (1, "calm", switch_action, "busy", 0), *rows[2:])
    low, high = evaluate_log(log, lambda _: "x").interval
    assert -1 < low < 3
    assert 7 < high < 11


def test_behavior_interval_includes_uncertainty_of_action_frequencies():
    log = make_log((200, "a", "x", "a", 0), (200, "a", "y", "a", 1))
    assert evaluate_log(log).interval == pytest.approx((0.451, 0.549), abs=0.007)


def test_interval_widens_with_confidence():
    log = make_tied_log(3, 2, 300, seed=0)
    lows, highs = np.transpose([fit(log, confidence=level).interval for level in (0.5, 0.95, 0.999, 0.99999)])
    assert (np.diff(lows) < 0).all()
    assert (np.diff(highs) > 0).all()


@pytest.mark.parametrize(
    ("base_rows", "added_row"),
    [
        ([(1, "rare", "reset", "a", 40)], (1, "rare", "x", "rare", 0)),
        ([(1, "rare", "reset", "a", 40), (1, "rare", "x", "other", 0), (1, "other", "reset", "a", 40)],
         (1, "other", "x", "rare", 0)),
        ([], (1, "rare", "x", "rare", 0)),
    ],
    ids=["self-loop", "cycle", "only action"],
)  # fmt: skip
def test_one_row_that_closes_a_cycle_does_not_change_estimate(base_rows, added_row):
    common_rows = [(500, "a", action, "a", cost) for action, cost in zip("xxyy", (8, 12, 13, 17), strict=True)]
    rows = [*common_rows, (2, "a", "y", "rare", 15), *base_rows]
    expected, estimate = fit(make_log(*rows)), fit(make_log(*rows, added_row))
    assert (estimate.start_rate, *estimate.interval) == pytest.approx((10, *expected.interval), abs=0.05)


def test_evaluate_log_matches_fit_for_each_form_of_its_policy(cli, tmp_path):
    log_path, policy_path = tmp_path / "log.csv", tmp_path / "policy.csv"
    make_tied_log(6, 4, 1200, seed=0).to_csv(log_path, index=False)
    cli("fit", str(log_path), "--out", str(policy_path))
    expected = fit(log_path)
    assert expected.rate > evaluate(expected.mdp, expected).rate + 0.05
    for policy in (expected, expected.policy, dict(expected.policy), expected.policy.get, policy_path):
        estimate = evaluate_log(log_path, policy)
        assert (estimate.rate, *estimate.interval) == pytest.approx((expected.rate, *expected.interval))


def test_evaluate_log_corrects_policies_close_to_selected_one():
    # Uncorrected, each estimate would be about 1.03 √20 = 4.6 standard errors too low.
    is_covered = []
    for seed in range(10):
        log = make_tied_log(20, 4, 3000, seed)
        recommendation = fit(log)
        edited_policy = dict(recommendation.policy) | {0: 0, 1: 0, 2: 0}
        for policy in (solve(recommendation.mdp), edited_policy):
            low, high = evaluate_log(log, policy).interval
            is_covered.append(low <= 0 <= high)
    assert sum(is_covered) >= 18


def test_evaluate_log_does_not_correct_independent_policy():
    log = make_tied_log(20, 4, 3000, seed=0)
    estimate = evaluate_log(log, lambda _: 0)
    assert estimate.rate == pytest.approx(evaluate(estimate.mdp).rate)


@pytest.mark.parametrize("estimate_rate", [fit, evaluate_log])
def test_row_counts_equal_repeated_rows(estimate_rate):
    rng = np.random.default_rng(0)
    frame = make_tied_log(4, 2, 150, seed=0).assign(duration=rng.exponential(size=150))
    log, count = read_log(frame), rng.integers(0, 30, size=150)
    count[0] = 0
    columns = {name: column.repeat(count) for name, column in vars(log).items() if isinstance(column, np.ndarray)}
    estimate, expected = estimate_rate(replace(log, count=count)), estimate_rate(replace(log, **columns))
    assert (estimate.rate, *estimate.interval) == pytest.approx((expected.rate, *expected.interval), abs=1e-5)
    assert (estimate.rows.tolist(), estimate.gaps) == (expected.rows.tolist(), expected.gaps)
    assert estimate.mdp.start.tolist() == expected.mdp.start.tolist()


@pytest.mark.parametrize("estimate_rate", [fit, evaluate_log])
def test_empirical_model_lists_ignored_columns(estimate_rate):
    log = replace(read_log(make_tied_log(2, 2, 50, seed=0)), ignored_columns=("operator",))
    assert estimate_rate(log).mdp.ignored_columns == ("operator",)


@pytest.mark.parametrize("absorbing_count", [0, 3])
def test_solve_variants_matches_solve(absorbing_count):
    rng = np.random.default_rng(0)
    probabilities = rng.dirichlet(np.full(8, 0.3), (3, 8))
    probabilities[:, 8 - absorbing_count :] = np.eye(8)[8 - absorbing_count :]
    mdp = MDP.from_arrays(probabilities, np.zeros((8, 3)), duration=rng.uniform(1, 3, (8, 3)))
    variants = [replace(mdp, reward=rng.normal(size=len(mdp.reward))) for _ in range(5)]
    rates, _ = batch.solve_variants(variants, mdp.pair_start[:-1], rate_offset=0.5)
    assert rates == pytest.approx([solve(variant).start_rate for variant in variants], abs=1e-4)


def test_estimates_allow_zero_durations():
    # A cycle costs 3 + 2 on average and takes 2. The one row of `wait` would otherwise be a cycle of zero time.
    rows = [("work", "run", "check", 2), ("work", "run", "check", 4), ("check", "test", "work", 2)] * 100
    rows += [("check", "replace", "work", 9)] * 50 + [("check", "wait", "check", 0)]
    log = pd.DataFrame(rows, columns=COLUMNS)
    log["duration"] = np.where(log["state"] == "work", 2, 0)
    for estimate in (fit(log), evaluate_log(log, {"work": "run", "check": "test"})):
        assert estimate.rate == pytest.approx(2.5)
        assert estimate.interval == pytest.approx((2.43, 2.57), abs=0.03)
