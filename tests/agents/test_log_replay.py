import numpy as np
import pandas as pd
import pytest

import rewardrate as rr
from rewardrate import Stream
from rewardrate.agents import DifferentialActorCritic, IntraOptionQ
from rewardrate.agents.prediction.base import create_behavior_policy
from rewardrate.tasks.replay import Replay


def create_log(rows):
    return pd.DataFrame(rows, columns=["state", "action", "next_state", "cost"])


@pytest.fixture
def log(create_random_model):
    """Independent rows, so nearly every one is a discontinuity. Action 1 is four times as frequent as action 0."""
    outcomes = create_random_model().to_frame()
    weights = outcomes.pop("probability") * np.where(outcomes.action == 1, 4, 1)
    return outcomes.iloc[np.random.default_rng(0).choice(len(outcomes), 20_000, p=weights / weights.sum())]


def test_replay_returns_rows_in_order_and_truncates_at_discontinuities():
    task = Replay(create_log([("a", "go", "b", 1), ("b", "back", "a", 2), ("b", "back", "a", 3)]), begin="first")
    simulator, spaces = task.build()
    assert spaces.allowed.tolist() == [[True, False], [False, True]]
    steps = [
        (
            simulator.start(Stream()),
            simulator.get_executed_action(9),
            *simulator.step(0, 0, Stream()),
            simulator.truncated,
        )
        for _ in range(4)
    ]
    assert steps == [(0, 0, 1, 1, False), (1, 1, 0, 2, True), (1, 1, 0, 3, False), (0, 0, 1, 1, False)]


def test_replay_excludes_same_pairs_as_fit():
    common_rows = [("up", "run", "down", 1), ("down", "repair", "up", 9)] * 30
    rare_rows, absorbing_rows = [("up", "gamble", "up", -1000)], [("down", "sell", "sold", -50)] * 6
    log = create_log([*common_rows, *rare_rows, *absorbing_rows, ("up", "run", "lost", 0)])
    result = rr.run(Replay(log), "differential-q", steps=6000, runs=2)
    assert result.policy() == dict(rr.fit(log).policy) == {"up": "run", "down": "repair"}
    assert result.metrics["reward"].mean == result.optimal_rate == 5


def test_q_learning_converges_to_empirical_optimum(log, create_random_model):
    result = rr.run(Replay(log), rr.DifferentialQ(decay=1 - 1e-5), steps=10**6, runs=2)
    assert result.policy() == dict(rr.solve(create_random_model()).policy)
    assert result[0].samples("rate_estimate") == pytest.approx(rr.solve(rr.fit(log).mdp).rate, rel=1e-3)


def test_prediction_corrects_for_log_action_frequencies(log):
    result = rr.run(Replay(log), rr.DifferentialTD(alpha=0.025, decay=1 - 1e-5), steps=10**6, runs=2)[0]
    uniform_policy_rate = rr.evaluate(rr.fit(log).mdp).rate
    assert result.samples("rate_estimate") == pytest.approx(uniform_policy_rate, rel=1e-3)
    assert log.reward.mean() != pytest.approx(uniform_policy_rate, rel=1e-2)


def test_replay_uses_logged_durations():
    log = create_log([("a", "slow", "a", 6), ("a", "quick", "a", 4)] * 5).assign(duration=[3, 1] * 5)
    result = rr.run(Replay(log), "differential-q", runs=2)
    assert (result.policy(), result.metrics["rate_estimate"].mean) == ({"a": "slow"}, pytest.approx(2))


def test_true_behavior_policy_is_accepted(log):
    spaces = Replay(log).build()[1]
    behavior = {state: {0: 0.2, 1: 0.8} if state < 4 else 1 for state in range(5)}
    assert create_behavior_policy(rr.DifferentialTD(lam=0.5, behavior=behavior), spaces).ratios.max() == 2.5


@pytest.mark.parametrize(
    ("agent", "message"),
    [
        (rr.Sarsa(), "cannot replay a log"),
        (rr.DifferentialSarsa(), "cannot replay a log"),
        (rr.QLearning(gamma=1, eta=0.1, centering="simple"), "cannot replay a log"),
        (DifferentialActorCritic(), "cannot replay a log"),
        (IntraOptionQ(), "cannot replay a log"),
        (rr.AverageCostTD(), "on-policy only"),
        (rr.DifferentialTD(lam=0.5), "lam=0.5 requires `behavior`"),
        (rr.DifferentialTD(behavior=(0.5, 0.5)), "inconsistent with the log"),
    ],
    ids=repr,
)
def test_replay_rejects_unsupported_agent(log, agent, message):
    with pytest.raises(rr.InputError, match=message):
        rr.run(Replay(log), agent)
