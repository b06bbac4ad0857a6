"""Task families, whose runs each have their own model."""

import numpy as np
import pytest

import rewardrate as rr
from rewardrate.tasks import Garnet, TaskFamily


class Lottery(TaskFamily):
    def draw_model(self, rng):
        return rr.MDP.from_arrays(np.ones((2, 1, 1)), rng.random((1, 2)))


@pytest.mark.parametrize("branching", [1, 3, 7])
def test_garnet_has_distinct_successors_and_one_reward_per_pair(branching):
    model = Garnet(states=7, actions=2, branching=branching, model_seed=1).model
    assert (model.n_states, model.n_actions, model.n_pairs) == (7, 2, 14)
    assert [len(set(row)) for row in model.next_state.reshape(14, branching)] == [branching] * 14
    rewards = model.reward.reshape(14, branching)
    assert (rewards == rewards[:, :1]).all()
    assert 0 <= rewards.min() < rewards.max() < 1


@pytest.mark.parametrize("task", [Garnet(states=5, shift=2), Lottery()])
def test_each_run_is_scored_in_its_own_model(task):
    options = {"steps": 60, "runs": 3, "seed": 4, "evaluate_every": 30, "compiled": False}
    result = rr.run(task, "differential-q", grid={"alpha": [0.1, 0.5]}, **options)
    models = [task.select_run(run, seed=4).model for run in range(3)]
    optimal_rates = [rr.solve(model).start_rate for model in models]
    assert len({*optimal_rates, rr.solve(task.model).start_rate}) == 4
    for setting in result:
        assert setting.optimal_rate is None
        assert setting.samples("optimal_rate") == pytest.approx(optimal_rates)
        for run in range(3):
            fixed = rr.run(task.select_run(run, seed=4), rr.DifferentialQ(alpha=setting.params["alpha"]), **options)[0]
            assert fixed.optimal_rate == pytest.approx(optimal_rates[run])
            for name in ("reward", "policy_rate"):
                assert setting.curves(name)[run] == pytest.approx(fixed.curves(name)[run])


def test_stored_family_resumes_with_the_same_models(tmp_path):
    for runs in (2, 4):
        rr.run("garnet", "differential-q", steps=100, runs=runs, out=tmp_path)
    loaded, expected = rr.load(tmp_path)[0], rr.run("garnet", "differential-q", steps=100, runs=4, workers=1)[0]
    assert loaded.metrics == expected.metrics
    assert loaded.learner(3).reward_rate() == expected.samples("rate_estimate")[3]


@pytest.mark.parametrize("parameters", [{"states": 2, "branching": 3}, {"states": 10**9}, {"model_seed": -1}])
def test_invalid_garnet_is_rejected(parameters):
    with pytest.raises(rr.InputError, match="must be"):
        Garnet(**parameters)
