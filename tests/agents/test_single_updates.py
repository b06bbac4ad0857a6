"""Single updates of each learner, uncompiled, against values derived in the comments."""

import numpy as np
import pytest

import rewardrate as rr

SPACES = rr.Spaces(n_actions=2, n_states=3)


def create_started_learner(agent, values=None, rate=0.0, spaces=SPACES):
    learner = agent.build(spaces)
    if values is not None:
        getattr(learner.q, "base_weights", learner.q).weights[: len(values)] = values
    learner.estimator.value = rate
    learner.start(0, rr.Stream())
    return learner


def learn_step(learner, state, action, reward, next_state, terminal=False):
    learner.learn(rr.Step(state, action, reward, next_state, 1.0, terminal), rr.Stream())


def get_state_values(learner):
    return [learner.values(state)[0] for state in range(3)]


Q = [[2, 0], [3, 4], [0, 0]]


@pytest.mark.parametrize(
    ("agent", "value", "rate"),
    [
        # δ = 1 − 0.5 + 4 − 2 = 2.5
        (rr.DifferentialQ(alpha=0.1, eta=0.5), 2.25, 0.625),
        # δ = 1 − 0.5 + 0.5·4 − 2 = 0.5
        (rr.QLearning(alpha=0.1, eta=0.5, gamma=0.5), 2.05, 0.525),
        (rr.QLearning(alpha=0.1, gamma=0.5), 2.05, 0.5),
        # δ = 1 − 0.5 + 0.75·4 − 2 = 1.5, while R̄ increases by 0.05·(1 − 0.5)
        (rr.QLearning(alpha=0.1, eta=0.5, gamma=0.75, centering="simple"), 2.15, 0.525),
        # Always taking action 0 next: δ = 1 − 0.5 + 3 − 2 = 1.5
        (rr.DifferentialSarsa(alpha=0.1, eta=0.5, behavior=(1, 0)), 2.15, 0.575),
        # δ = 1 − 0.5 + 0.9·3 − 2 = 1.2
        (rr.Sarsa(alpha=0.1, eta=0.5, gamma=0.9, behavior=(1, 0)), 2.12, 0.56),
        (rr.Sarsa(alpha=0.1, eta=0.5, gamma=0.9, behavior=(1, 0), centering="simple"), 2.12, 0.525),
        # f = Q(1, 0) = 3: δ = 1 − 3 + 4 − 2 = 0
        (rr.RVIQ(alpha=0.1, reference=(1, 0)), 2.0, 3.0),
        # f = Q(0, 0) = 2: δ = 1 − 2 + 4 − 2 = 1
        (rr.RVIQ(alpha=0.1, reference="first"), 2.1, 2.1),
    ],
)
def test_control_update_matches_equations(agent, value, rate):
    learner = create_started_learner(agent, Q, 0.5)
    learn_step(learner, 0, 0, 1.0, 1)
    assert learner.values(0) == pytest.approx([value, 0])
    assert learner.reward_rate() == pytest.approx(rate)


def test_mean_reference_averages_allowed_values():
    spaces = rr.Spaces(2, 3, allowed=np.array([[1, 1], [1, 1], [1, 0]], bool))
    learner = create_started_learner(rr.RVIQ(alpha=0.5), spaces=spaces)
    learn_step(learner, 0, 0, 10.0, 1)  # Q(0, 0) = 5, so f = 5/5
    learn_step(learner, 1, 1, 0.0, 0)  # δ = 0 − 1 + 5 = 4
    assert learner.values(1)[1] == 2
    assert learner.reward_rate() == pytest.approx(7 / 5)


def test_max_reference_tracks_reference_pair_when_it_decreases():
    learner = create_started_learner(rr.RVIQ(alpha=0.5, reference="max"))
    learn_step(learner, 0, 1, 8.0, 1)  # Q(0, 1) = 4 becomes the reference
    learn_step(learner, 1, 0, 2.0, 0)  # δ = 2 − 4 + 4, so Q(1, 0) = 1 does not
    assert learner.reward_rate() == 4
    learn_step(learner, 0, 1, 1.0, 1)  # δ = 1 − 4 + 1 − 4 = −6
    assert learner.reward_rate() == 1


def test_debias_sets_rate_to_first_reward_and_recomputes_td_error():
    learner = create_started_learner(rr.QLearning(alpha=0.5, eta=1, gamma=0.5, debias=True))
    learn_step(learner, 0, 0, 6.0, 1)
    assert (learner.reward_rate(), learner.values(0)[0]) == (6, 0)
    learn_step(learner, 1, 0, 9.0, 2)  # o = 0.75, so β = 2/3; δ = 3 becomes 1
    assert (learner.reward_rate(), learner.values(1)[0]) == pytest.approx((8, 0.5))


def test_average_centering_equals_sample_mean():
    learner = create_started_learner(rr.QLearning(centering="average", gamma=1))
    for reward in (1.0, 2.0, 6.0):
        learn_step(learner, 0, 0, reward, 0)
    assert learner.reward_rate() == pytest.approx(3)


def test_terminal_step_multiplies_rate_by_horizon():
    learner = create_started_learner(rr.QLearning(alpha=0.1, eta=1, gamma=0.9), Q, 0.5, rr.Spaces(2, 3, episodic=True))
    learn_step(learner, 0, 0, 1.0, 1, terminal=True)  # δ = 1 − 0.5/0.1 − 2 = −6
    assert (learner.values(0)[0], learner.reward_rate()) == pytest.approx((1.4, 0.5 - 0.1 * 0.1 * 6))


@pytest.mark.parametrize(("params", "second_alpha"), [({}, 0.5), ({"decay": 0.5}, 0.25), ({"visit_power": 1}, 0.25)])
def test_step_size_follows_schedule(params, second_alpha):
    learner = create_started_learner(rr.QLearning(alpha=0.5, gamma=0, **params))
    learn_step(learner, 0, 0, 2.0, 0)
    learn_step(learner, 0, 0, 5.0, 0)
    assert learner.values(0)[0] == 1 + second_alpha * 4


def test_per_visit_step_size_counts_each_pair_separately():
    learner = create_started_learner(rr.QLearning(alpha=1, gamma=0, visit_power=1))
    learn_step(learner, 0, 0, 2.0, 0)
    learn_step(learner, 0, 1, 5.0, 0)
    assert list(learner.values(0)) == [2, 5]


def test_sarsa_trace_updates_earlier_state_action_pairs():
    learner = create_started_learner(rr.DifferentialSarsa(alpha=0.5, eta=0.5, lam=0.5, behavior=(1, 0)))
    learn_step(learner, 0, 1, 0.0, 1)
    learn_step(learner, 1, 0, 4.0, 2)
    assert [list(learner.values(state)) for state in (0, 1)] == [[0, 1], [2, 0]]
    assert learner.reward_rate() == 1


OFF_POLICY = {"target": (0.5, 0.5), "behavior": (0.25, 0.75)}  # ρ = 2 for action 0


@pytest.mark.parametrize(
    ("agent", "values", "rate"),
    [
        # δ = 2, then R̄ = 0.5 and δ = 4 − 0.5 = 3.5
        (rr.DifferentialTD(alpha=0.5, eta=0.5), [1, 1.75, 0], 0.5 + 0.875),
        # ... with z = (0.5, 1, 0)
        (rr.DifferentialTD(alpha=0.5, eta=0.5, lam=0.5), [1.875, 1.75, 0], 0.5 + 0.875),
        # ... and u = 1.5
        (rr.DifferentialTD(alpha=0.5, eta=0.5, lam=0.5, variant="2"), [1.875, 1.75, 0], 0.5 + 1.5 * 0.875),
        # g = (0, 2, 0): R̄ stays 0, then δ = 4 and u = 2
        (rr.DifferentialTD(alpha=0.5, eta=0.5, lam=0.5, g=(0, 2, 0)), [2, 2, 0], 2),
        # V(0) = 2 and R̄ = 1; then δ = 3, z = (2, 2, 0), and u = 2 or 2·(0.5·2 + 1)
        (rr.DifferentialTD(alpha=0.5, eta=0.5, lam=0.5, variant="1-off", **OFF_POLICY), [5, 3, 0], 1 + 0.25 * 3 * 2),
        (rr.DifferentialTD(alpha=0.5, eta=0.5, lam=0.5, **OFF_POLICY), [5, 3, 0], 1 + 0.25 * 3 * 4),
        # No update, then δ = 2 + 4 for state 0; off-policy ρ₁ρ₂ = 4
        (rr.DifferentialTD(alpha=0.5, eta=0.5, n=2), [3, 0, 0], 1.5),
        (rr.DifferentialTD(alpha=0.5, eta=0.5, n=2, **OFF_POLICY), [12, 0, 0], 6),
        # δ = 2, then δ = 4 with z = (0.25, 1, 0)
        (rr.TD(alpha=0.5, gamma=0.5, lam=0.5), [1.5, 2, 0], 0),
    ],
)
def test_prediction_update_matches_equations(agent, values, rate):
    learner = create_started_learner(agent)
    learn_step(learner, 0, 0, 2.0, 1)
    learn_step(learner, 1, 0, 4.0, 2)
    assert get_state_values(learner) == pytest.approx(values)
    assert learner.reward_rate() == pytest.approx(rate)


@pytest.mark.parametrize(
    ("agent", "value", "rate"),
    [
        # δ = 1 − 0.5 + 4 − 2 = 2.5, while R̄ increases by 0.05·(1 − 0.5)
        (rr.AverageCostTD(alpha=0.1, eta=0.5), 2.25, 0.525),
        # δ = 1 − 0.5 + 0.75·4 − 2 = 1.5, and ρ = 2 multiplies both updates
        (rr.TD(alpha=0.1, eta=0.5, gamma=0.75, **OFF_POLICY), 2.3, 0.65),
        (rr.TD(alpha=0.1, eta=0.5, gamma=0.75, centering="simple", **OFF_POLICY), 2.3, 0.55),
    ],
)
def test_prediction_rate_update_matches_equations(agent, value, rate):
    learner = create_started_learner(agent, [[2], [4]], 0.5)
    learn_step(learner, 0, 0, 1.0, 1)
    assert (learner.values(0)[0], learner.reward_rate()) == pytest.approx((value, rate))


def test_linear_update_matches_equations():
    features = np.array([[1.0, 2.0], [0.0, 1.0], [1.0, 0.0]])
    learner = rr.DifferentialQ(alpha=0.1, eta=0.5, features=features).build(SPACES)
    learner.q.weights[:, :2] = [[1, 0], [0.5, 3]]  # Q(0, 0) = 2 and max Q(1, ·) = 3
    learner.start(0, rr.Stream())
    learn_step(learner, 0, 0, 1.0, 1)  # δ = 2
    assert learner.q.weights[:, :2] == pytest.approx(np.array([[1.2, 0], [0.9, 3]]))
    assert learner.reward_rate() == pytest.approx(0.1)


def test_alpha_is_divided_among_tilings_but_not_for_rate():
    spaces = rr.Spaces(2, None, 1, np.zeros(1), np.ones(1))
    learner = rr.DifferentialQ(alpha=0.4, eta=0.5, tilings=4).build(spaces)
    state, next_state = np.array([0.1]), np.array([0.9])
    learner.start(state, rr.Stream())
    learn_step(learner, state, 1, 5.0, next_state)
    assert sorted(learner.q.weights[:, 1])[-5:] == pytest.approx([0, 0.5, 0.5, 0.5, 0.5])
    assert learner.reward_rate() == pytest.approx(1)
