import numpy as np
import pandas as pd
import pytest
from scipy import stats

from rewardrate import MDP, InputError, evaluate, fit, solve
from rewardrate.mdp import evaluate_log

COLUMNS = ["state", "action", "next_state", "reward"]


def make_log(*rows):
    return pd.DataFrame(rows, columns=COLUMNS)


def make_self_loops(action, rewards, state="a"):
    return [(state, action, state, reward) for reward in rewards]


def sample_log(mdp, rows_per_pair, rng):
    """Return a log with `rows_per_pair` rows for each pair, and standard normal noise added to the rewards."""
    counts = np.concatenate(
        [
            rng.multinomial(rows_per_pair, probabilities)
            for probabilities in np.split(mdp.probability, mdp.outcome_start[1:-1])
        ]
    )
    log = mdp.to_frame().drop(columns="probability").iloc[np.repeat(np.arange(len(counts)), counts)]
    return log.assign(**{mdp.objective: log[mdp.objective] + rng.normal(size=len(log))})


def test_evaluate_log_matches_t_interval_for_single_pair():
    rewards = np.tile([1.0, 3.0], 50)
    estimate = evaluate_log(make_log(*make_self_loops("x", rewards), *make_self_loops("y", [0, 1])), {"a": "x"})
    assert estimate.rate == pytest.approx(2)
    # The prior's half row moves each end by 0.005, and a quantile of 1,000 samples has a standard error of 0.009.
    assert estimate.interval == pytest.approx(stats.t.interval(0.95, 99, 2, stats.sem(rewards)), abs=0.03)


def test_estimates_with_durations_are_per_unit_of_time():
    rows = [
        ("up", "run", "down", 1, 3),
        ("down", "fix", "up", 7, 1),
        ("up", "run", "down", 1, 3),
        ("down", "buy", "up", 9, 1),
    ]
    log = pd.DataFrame(rows * 10, columns=[*COLUMNS[:3], "cost", "duration"])
    estimate = fit(log)
    assert (dict(estimate.policy), estimate.rate) == ({"up": "run", "down": "fix"}, 2)
    assert estimate.interval[0] < 2 < estimate.interval[1]
    assert evaluate_log(log).rate == pytest.approx(18 / 8)
    assert evaluate_log(log, {"up": "run", "down": {"fix": 0.25, "buy": 0.75}}).rate == pytest.approx(9.5 / 4)


def test_fit_excludes_untried_actions():
    estimate = fit(make_log(*[("a", "x", "b", -5), ("b", "y", "a", -1)] * 10))
    assert (dict(estimate.policy), estimate.rate) == ({"a": "x", "b": "y"}, -3)
    assert "state 'a', action 'y'; state 'b', action 'x'" in estimate.gaps[-1]


@pytest.mark.parametrize("tail", [[], make_self_loops("x", [0], "z"), [("z", "x", "w", 0), ("w", "x", "z", 0)]])
def test_estimates_exclude_truncated_tail(tail):
    log = make_log(*make_self_loops("x", [-3] * 100), ("a", "x", "z", -3), *tail)
    for estimate in (fit(log), evaluate_log(log, lambda _: "x")):
        assert (estimate.rate, list(estimate.mdp.states)) == (-3, ["a"])
        assert "state 'z'" in estimate.gaps[0]


def test_estimates_report_repeated_dead_end():
    log = make_log(
        *make_self_loops("safe", [1] * 20), *make_self_loops("risky", [9] * 20), *[("a", "risky", "failed", 9)] * 5
    )
    estimate = fit(log)
    assert (dict(estimate.policy), estimate.rate) == ({"a": "safe"}, 1)
    assert "action 'risky' (25 rows)" in estimate.gaps[0]
    with pytest.raises(InputError, match="state 'failed'"):
        evaluate_log(log, {"a": "risky", "failed": "safe"})


def test_fit_rejects_log_without_cycles():
    with pytest.raises(InputError, match="has no action in state 's5000'"):
        fit(make_log(*((f"s{step}", "x", f"s{step + 1}", 0) for step in range(5000))))


@pytest.mark.parametrize("noisy_rewards", [[1e6], [50, 50], [0] * 49 + [1000]], ids=["once", "twice", "one outlier"])
def test_fit_ignores_action_with_outlier_rewards(noisy_rewards):
    estimate = fit(make_log(*make_self_loops("steady", [0.5, 1.5] * 100), *make_self_loops("noisy", noisy_rewards)))
    assert estimate.policy["a"] == "steady"
    assert estimate.interval[0] < 1 < estimate.interval[1]


def test_fit_uses_rare_action_to_exit_low_reward_state():
    breakdown = [("a", "run", "b", 0), *make_self_loops("wait", [0] * 50, "b"), ("b", "fix", "a", 0)]
    estimate = fit(make_log(*(make_self_loops("run", [1] * 98) + breakdown) * 2))
    assert (estimate.policy["b"], estimate.rate) == ("fix", pytest.approx(0.98))
    assert "for their next states, despite few rows: state 'b', action 'fix' (2 rows)" in estimate.gaps[0]


def test_estimates_avoid_undersampled_closed_set():
    visit = [("a", "x", "b", 0), *make_self_loops("stay", [9] * 6, "b"), ("b", "leave", "a", 0)]
    log = make_log(*make_self_loops("x", [1] * 998), *visit)
    assert fit(log).policy["b"] == "leave"
    with pytest.raises(InputError, match=r"ever leaves state 'b', action 'stay' \(6 rows\)"):
        evaluate_log(log, {"a": "x", "b": "stay"})


def test_evaluate_log_names_unsupported_pairs():
    log = make_log(*[("a", "x", "b", 1), ("b", "y", "a", 3), *make_self_loops("y", [0])] * 5)
    with pytest.raises(InputError, match="state 'a', action 'new'; state 'b', action 'x'"):
        evaluate_log(log, {"a": {"x": 0.5, "new": 0.5}, "b": "x"})
    with pytest.raises(InputError, match="state 'b', where the policy has no action"):
        evaluate_log(log, {"a": "x"})
    estimate = evaluate_log(log, {"a": "y", "b": "x", "unlogged": "x"})
    assert estimate.rate == 0
    assert "state 'b', action 'x'" in estimate.gaps[0]


def test_evaluate_log_skips_rare_first_state():
    estimate = evaluate_log(make_log(("new", "x", "a", 0), *make_self_loops("y", [2] * 100)), lambda _: "y")
    assert estimate.rate == 2
    assert "the rate is from state 'a'" in estimate.gaps[0]


def test_interval_widens_for_rare_outcome_of_another_pair():
    # From a, 1% of steps have reward -100. None of the 10 rows of (b, y) does, but one would reduce the rate by 5.
    steps = [("a", "x", "b", -100)] * 10 + [("a", "x", "b", 0), ("b", "x", "a", 0)] * 990 + [("b", "y", "a", 0)] * 10
    estimate = evaluate_log(make_log(*steps), {"a": "x", "b": "y"})
    assert estimate.interval[0] < estimate.rate - 5


def test_interval_is_unbounded_without_repeated_pairs():
    assert evaluate_log(make_log(("a", "x", "b", 1), ("b", "x", "a", 2))).interval == (-np.inf, np.inf)


def make_random_model(rng, rewards):
    return MDP.from_arrays(rng.dirichlet(np.ones(len(rewards)), rewards.shape[::-1]), rewards, objective="cost")


def test_fit_is_equivariant_under_affine_cost_transform():
    rng = np.random.default_rng(0)
    log = sample_log(make_random_model(rng, rng.normal(size=(4, 3)) / 5), 30, rng)
    original, transformed = fit(log), fit(log.assign(cost=1e9 + 100 * log.cost))
    assert dict(transformed.policy) == dict(original.policy)
    assert (np.array(transformed.interval) - 1e9) / 100 == pytest.approx(original.interval, abs=1e-4)


def assert_intervals_calibrated(trials):
    """At a true coverage of 95%, the probability of covering in fewer than 85% of 60 trials is 0.001."""
    true_rates, estimated_rates, low, high = np.transpose(trials)
    assert np.mean((low <= true_rates) & (true_rates <= high)) >= 0.85
    assert np.mean(high - low) < 2 * 3.92 * estimated_rates.std()


def test_evaluate_log_interval_covers_true_rate():
    rng = np.random.default_rng(1)
    mdp = make_random_model(rng, 5 * rng.normal(size=(5, 2)))
    solution = solve(mdp)
    estimates = [evaluate_log(sample_log(mdp, 40, rng), solution) for _ in range(60)]
    assert_intervals_calibrated([(solution.rate, estimate.rate, *estimate.interval) for estimate in estimates])


def test_fit_interval_covers_true_rate_under_selection_bias(monkeypatch):
    # All policies cost 0. Uncorrected, the estimate would be 1.16 √20 = 5 standard errors too low.
    monkeypatch.setattr("rewardrate.mdp.estimation.selection_bias.MAX_PERTURBATION_COUNT", 6)
    rng = np.random.default_rng(2)
    mdp = make_random_model(rng, np.zeros((20, 5)))
    fits = [fit(sample_log(mdp, 40, rng)) for _ in range(60)]
    assert_intervals_calibrated(
        [(evaluate(mdp, estimate).rate, estimate.rate, *estimate.interval) for estimate in fits]
    )


def test_interval_includes_absorption_uncertainty():
    # Half of 100 runs are absorbed at rate 1 and half at rate 0, so the standard error is 0.05.
    runs = [[("start", "x", end, 0), *make_self_loops("x", [end], end)] for end in (0, 1)]
    estimate = evaluate_log(make_log(*(runs[0] + runs[1]) * 50))
    assert (estimate.rate, estimate.start_rate) == (None, 0.5)
    assert estimate.interval == pytest.approx((0.4, 0.6), abs=0.015)  # the prior, and 1,000 samples' error of 0.004
