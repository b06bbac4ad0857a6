"""Results are invariant to labels, row order, units and the solution method."""

from dataclasses import replace

import numpy as np
import pytest

from rewardrate import evaluate, read_mdp, solve
from rewardrate.mdp.evaluation import compute_start_rates

from .models import STRUCTURES, build_random_model

SEEDS = [0, 2, 3, 5, 11]  # with and without costs, durations and masked actions


def build_random_models(structure):
    return [build_random_model(structure, seed, n_states=40, n_actions=3) for seed in SEEDS]


def approx_rates(rates):
    return pytest.approx(rates, rel=2e-9, abs=1e-10)


@pytest.mark.parametrize("structure", STRUCTURES)
def test_results_are_invariant_to_labels_and_row_order(structure):
    for mdp in build_random_models(structure):
        frame = mdp.to_frame().sample(frac=1, random_state=0)
        transformed = read_mdp(
            frame.assign(state=-frame.state, next_state=-frame.next_state, action=frame.action + 0.5)
        )
        original_index = np.negative(transformed.states)
        assert solve(transformed).rates == approx_rates(solve(mdp).rates[original_index])
        values = evaluate(mdp).values[original_index]
        assert evaluate(transformed).values == pytest.approx(values, rel=0, abs=1e-6 * (1 + abs(values).max()))


@pytest.mark.parametrize("structure", STRUCTURES)
@pytest.mark.parametrize(("scale", "shift", "time_scale"), [(2.0**-40, 0, 1), (3, -1000, 1), (2.0**60, 0, 2.0**-20)])
def test_rates_transform_with_reward_and_time_units(structure, scale, shift, time_scale):
    for mdp in build_random_models(structure):
        duration = np.ones(len(mdp.reward)) if mdp.duration is None else mdp.duration
        transformed = replace(
            mdp, reward=scale * mdp.reward + mdp.sign * shift * duration, duration=time_scale * duration
        )
        expected_solution, actual = solve(mdp), solve(transformed)
        assert (time_scale * actual.rates - shift) / scale == approx_rates(expected_solution.rates)
        assert evaluate(mdp, actual).rates == approx_rates(expected_solution.rates)


@pytest.mark.parametrize("structure", STRUCTURES)
def test_iterative_methods_agree_with_elimination(structure, monkeypatch):
    references = [(mdp, solve(mdp), evaluate(mdp)) for mdp in build_random_models(structure)]
    for name in (
        "solver.VALUE_ITERATION_THRESHOLD",
        "solvers.iterative.VALUE_ITERATION_THRESHOLD",
        "solvers.chain_evaluation.MIN_ITERATED_STATES",
        "solvers.chain_evaluation.MIN_ITERATED_OUTCOMES",
        "numerics.aggregation.MAX_COARSEST_SIZE",
        "solvers.policy_iteration.ROUTING_DISTANCE_THRESHOLD",
        "numerics.markov_chain.ELIMINATION_COST_LIMIT_PER_CLUSTER",
        "evaluation.MAX_DENSE_STATES",
    ):
        monkeypatch.setattr(f"rewardrate.mdp.{name}", 0)
    monkeypatch.setattr("rewardrate.mdp.numerics.markov_chain.MarkovChain.has_excessive_fill_in", True)
    for mdp, expected_solution, expected in references:
        assert solve(mdp).rates == approx_rates(expected_solution.rates)
        actual = evaluate(mdp)
        assert actual.rates == approx_rates(expected.rates)
        assert actual.values == pytest.approx(expected.values, rel=0, abs=1e-6 * (1 + abs(expected.values).max()))
        assert actual.stationary == pytest.approx(expected.stationary, rel=0, abs=1e-9)
        policy = mdp.by_state_and_action(actual.weights, 0)
        assert compute_start_rates(mdp, [policy]) == approx_rates([expected.start_rate])
