from collections import Counter

import numpy as np
import pytest

import rewardrate as rr
from rewardrate import Step, Stream
from rewardrate.agents import DifferentialDynaQ, DifferentialQPlanning, DifferentialTDPlanning
from rewardrate.agents.planning.dyna import DynaModel
from rewardrate.agents.planning.known_model import KnownModel

SELF_LOOP = rr.MDP.from_arrays([[[1.0]]], [[4.0]])
DECAYING_STEP_SIZE = {"alpha": 0.05, "decay": 1 - 3e-5, "eta": 0.5}
TARGET = 0.8, 0.2


@pytest.mark.parametrize("agent_class", [DifferentialQPlanning, DifferentialTDPlanning])
def test_planning_update_ignores_real_step(create_learner, agent_class):
    learner = create_learner(agent_class(alpha=0.5, eta=0.5, updates=2), SELF_LOOP)
    learner.learn(Step(0, 0, 1000.0, 0, 1.0, False), Stream())
    # δ = 4 and then 4 − 1, so the value increases by 2 + 1.5 and R̄ by half that.
    assert (learner.values(0)[0], learner.reward_rate()) == (3.5, 1.75)


def test_dyna_update_plans_with_mean_reward(create_learner):
    learner = create_learner(DifferentialDynaQ(alpha=0.5, eta=0.5, updates=1), SELF_LOOP)
    learner.learn(Step(0, 0, 8.0, 0, 1.0, False), Stream())  # δ = 8 and then 8 − 2
    learner.learn(Step(0, 0, 0.0, 0, 1.0, False), Stream())  # δ = 0 − 3.5 and then 4 − 2.625
    assert learner.values(0)[0] == (8 + 6 - 3.5 + 1.375) / 2


def test_centered_q_update_subtracts_offset(create_learner, create_random_model):
    agent = rr.DifferentialQ(alpha=0.5, eta=0.5, centered=True, offset_eta=0.25)
    learner = create_learner(agent, create_random_model())
    learner.learner.q.weights[1], learner.offset_learner.q.weights[1] = (1, 2), (9, 5)
    learner.learn(Step(0, 1, 4.0, 1, 1.0, False), Stream())
    # δ = 4 + 2 makes Q = 3. Then Δ = 3 + 5, with the F of Q's greedy action, and the offset increases by ⅛ × 8.
    assert learner.values(0).tolist() == [-1, 2]
    assert learner.offset_learner.q.value(0, 1) == 4


def test_centered_td_update_subtracts_offset(create_learner):
    params = {"alpha": 0.5, "eta": 0.25, "target": (1.0, 0.0), "behavior": (0.5, 0.5), "centered": True}
    learner = create_learner(rr.DifferentialTD(**params), "two-loop")
    learner.learn(Step(0, 0, 4.0, 1, 1.0, False), Stream())
    # ρ = 2 and δ = 4 make V = 4. Then Δ = 4, and the offset increases by ⅛ × 2 × 4.
    assert (learner.values(0)[0], learner.values(1)[0]) == (3, -1)


@pytest.mark.parametrize(
    ("agent", "timed"),
    [
        (rr.DifferentialQ(epsilon=1), False),
        (DifferentialQPlanning(), False),
        (DifferentialQPlanning(), True),
        (DifferentialDynaQ(epsilon=1, updates=1), True),
    ],
    ids=repr,
)
def test_centered_control_converges_to_exact_action_values(create_random_model, assert_matches_exact, agent, timed):
    model = create_random_model(timed)
    solution = rr.solve(model)
    result = rr.run(model, agent.replace(centered=True, **DECAYING_STEP_SIZE), steps=200_000, runs=16)[0]
    assert_matches_exact(result.values(), rr.evaluate(model, solution).action_values)
    assert_matches_exact(result.samples("rate_estimate"), solution.rate)
    assert result.samples("policy_rate") == pytest.approx(solution.rate)


@pytest.mark.parametrize("agent", [rr.DifferentialTD, DifferentialTDPlanning])
def test_centered_prediction_converges_to_exact_values_off_policy(create_random_model, assert_matches_exact, agent):
    model, params = create_random_model(), DECAYING_STEP_SIZE | {"target": TARGET, "behavior": (0.5, 0.5)}
    exact = rr.evaluate(model, np.array(TARGET))
    result = rr.run(model, agent(centered=True, **params), steps=200_000, runs=16)[0]
    assert_matches_exact(result.values(), exact.values)
    assert_matches_exact(result.samples("rate_estimate"), exact.rate)
    uncentered = result.learner().learner
    offset = getattr(uncentered, "learner", uncentered).values(0)[0] - exact.values[0]
    assert offset > 0.5


def test_known_model_samples_transition_probabilities(create_random_model):
    mdp, rng, sample_count = create_random_model(), Stream(3), 5000
    model = KnownModel(mdp)
    next_states = [model.sample_outcome(4, 1, rng).next_state for _ in range(sample_count)]
    frequencies = np.bincount(next_states, minlength=5) / sample_count
    expected = mdp.transitions.toarray()[8]
    np.testing.assert_array_less(abs(frequencies - expected), 5 * np.sqrt(expected * (1 - expected) / sample_count))


def test_dyna_model_samples_pairs_uniformly_and_outcomes_by_count():
    model, rng = DynaModel(10), Stream(3)
    for state, reward, next_state in (7, 1.0, 2), (7, 2.0, 2), (7, 6.0, 2), (7, 9.0, 5), (2, 0.0, 7):
        model.add_transition(Step(state, 1, reward, next_state, 1.0, False))
    counts = Counter(model.sample_transition(rng)[:4] for _ in range(4000))
    assert counts == pytest.approx({(7, 1, 3, 2): 1500, (7, 1, 9, 5): 500, (2, 1, 0, 7): 2000}, abs=160)


def test_dyna_grows_its_model_and_outperforms_model_free_learning():
    agents = DifferentialDynaQ(alpha=0.1), rr.DifferentialQ(alpha=0.1)
    dyna, model_free = (rr.run("taxi", agent, steps=100_000, runs=4) for agent in agents)
    model = dyna.learner().model
    assert model.outcomes.count.sum() == 100_000
    assert 1024 < model.outcomes.row_count <= len(model.outcomes.count) <= 2 * model.outcomes.row_count + 4
    assert dyna[0].samples().min() > model_free[0].samples().max()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("pendulum differential-q-planning", "model is known"),
        ("pendulum differential-dyna-q", "states are integers"),
        ("pendulum differential-q centered=true", "finite task"),
        ("two-loop differential-td-planning lam=0.5", "requires lam=0 and n=1; got lam=0.5"),
        ("two-loop differential-q offset_eta=1", "centered=true"),
    ],
)
def test_run_rejects_invalid_planning_parameters(cli, arguments, message):
    result = cli("run", *arguments.split())
    assert result.status == 2
    assert message in result.err
