import json

import numpy as np
import pandas as pd
import pytest

import rewardrate as rr
from rewardrate import Step, Stream
from rewardrate.agents import InterOptionQ, IntraOptionQ
from rewardrate.mdp.io.option_table import read_options
from rewardrate.mdp.options import Option, OptionSet
from rewardrate.tasks import FourRooms

AGENT_CLASSES = InterOptionQ, IntraOptionQ
DETERMINISTIC = Option("deterministic", {0: 0, 1: 0})
STOCHASTIC = Option("stochastic", lambda state: {0: 0.25, 1: 0.75} if state < 4 else 1, stop=0.5)


def test_inter_option_update_matches_equations(create_learner, create_random_model):
    learner = create_learner(InterOptionQ(options=[DETERMINISTIC], alpha=0.5, eta=0.25), create_random_model())
    learner.option, learner.learner.q.weights[2, 1] = 2, 3.0
    learner.learn(Step(0, 0, 1.0, 1, 1.0, False), Stream())
    assert learner.option_values()[0, 2] == 0
    learner.learn(Step(1, 0, 4.0, 2, 1.0, False), Stream())
    # R = 5 and L = 2, so δ = 5 + 3. Q increases by ½ × 8/2 and R̄ by a quarter of that.
    assert (learner.option_values()[0, 2], learner.reward_rate()) == (2, 0.5)


def test_intra_option_update_matches_equations(create_learner, create_random_model):
    agent = IntraOptionQ(options=[DETERMINISTIC, STOCHASTIC], alpha=0.5, eta=0.25)
    learner = create_learner(agent, create_random_model())
    learner.option, learner.learner.q.weights[1] = 3, (0, 4, 1, 2)
    learner.learn(Step(0, 0, 2.0, 1, 1.0, False), Stream())
    # STOCHASTIC takes action 0 with probability ¼, so ρ = 4, 0, 4, 1.
    # The δs are 2 + 4, unused, 2 + 1 and 2 + (2 + 4)/2.
    assert learner.option_values()[0].tolist() == [12, 0, 6, 2.5]
    assert learner.reward_rate() == (24 + 12 + 5) / 8


def test_intra_option_update_skips_uncovered_option(create_learner, create_random_model):
    learner = create_learner(IntraOptionQ(options=[DETERMINISTIC, STOCHASTIC], alpha=0.5), create_random_model())
    learner.option = 2
    learner.learn(Step(0, 0, 2.0, 1, 1.0, False), Stream())
    assert learner.option_values()[0].tolist() == [1, 0, 1, 0]


@pytest.mark.parametrize("agent_class", AGENT_CLASSES)
@pytest.mark.parametrize(("interrupt", "other_value", "next_option"), [(False, 5, 2), (True, 0, 2), (True, 5, 1)])
def test_interruption_requires_strictly_higher_value(
    create_learner, create_random_model, agent_class, interrupt, other_value, next_option
):
    agent = agent_class(options=[DETERMINISTIC], interrupt=interrupt, epsilon=0)
    learner = create_learner(agent, create_random_model())
    learner.option, learner.learner.q.weights[1, 1] = 2, other_value
    learner.learn(Step(0, 0, 0.0, 1, 1.0, False), Stream())
    assert learner.option == next_option


@pytest.mark.parametrize(("agent_class", "timed"), [(InterOptionQ, False), (InterOptionQ, True), (IntraOptionQ, False)])
def test_option_values_converge_to_exact_values(create_random_model, assert_matches_exact, agent_class, timed):
    model = create_random_model(timed)
    options = [DETERMINISTIC, STOCHASTIC, Option("second", lambda state: 1, stop={2: 1, 3: 0.3})]
    option_model = OptionSet.of(model, options, primitives=False).model()
    solution = rr.solve(option_model)
    assert solution.rate < 0.99 * rr.solve(model).rate
    agent = agent_class(options=options, primitives=False, epsilon=1, eta=0.25, alpha=0.05, decay=1 - 5e-5)
    result = rr.run(model, agent, steps=400_000, runs=12)[0]
    learners = [result.learner(run) for run in range(12)]
    exact = rr.evaluate(option_model, solution).action_values[:5]
    assert_matches_exact(result.samples("rate_estimate"), solution.rate)
    relative_values = [learner.option_values() - learner.option_values()[4, 1] for learner in learners]
    assert_matches_exact(relative_values, exact - exact[4, 1])
    assert result.samples("policy_rate") == pytest.approx([learner.policy_rate() for learner in learners])


@pytest.mark.parametrize("interrupt", [False, True])
def test_policy_rate_matches_simulated_rate(create_learner, create_random_model, interrupt):
    agent = IntraOptionQ(options=[DETERMINISTIC, STOCHASTIC], interrupt=interrupt, epsilon=0, alpha=1e-300)
    learner = create_learner(agent, create_random_model())
    learner.learner.q.weights[:4] = (1, 1, 2, 2), (1, 3, 2, 1), (1, 1, -np.inf, 2), (2, 1, -np.inf, 1)
    learner.learner.q.weights[4, 1::2] = 2, 1
    simulator, rng, state, rewards = rr.tasks.load(create_random_model()).build()[0], Stream(5), 0, np.zeros(30_000)
    for t in range(len(rewards)):
        action = learner.act(state, rng)
        next_state, rewards[t] = simulator.step(state, action, rng)
        learner.learn(Step(state, action, rewards[t], int(next_state), 1.0, False), rng)
        state = int(next_state)
    standard_error = rewards.reshape(100, -1).mean(axis=1).std() / 10
    assert abs(rewards.mean() - learner.policy_rate()) < 4 * standard_error
    learner.interrupt = not interrupt
    assert abs(rewards.mean() - learner.policy_rate()) > 8 * standard_error


def test_four_rooms_has_expected_size_and_rates():
    task = FourRooms()
    assert (task.model.n_states, len(task.options())) == (103, 8)
    assert rr.solve(task.model).rate == pytest.approx(1 / 16)  # 8 rows down and 8 columns across
    hallways = OptionSet.of(FourRooms(goal=(10, 6)).model, FourRooms(goal=(10, 6)).options(), primitives=False)
    assert rr.solve(hallways.model()).start_rate == pytest.approx(1 / 14)


@pytest.mark.parametrize("goal", [(3, 6), (1, 2), (6, 2), (11, 11)])
def test_hallway_options_terminate(goal):
    for task in FourRooms(goal=goal), FourRooms(goal=goal, slip=1 / 3):
        options = OptionSet.of(task.model, task.options())
        options.check_termination()
        assert rr.solve(options.model()).start_rate == pytest.approx(rr.solve(task.model).start_rate)


def test_interruption_exceeds_uninterrupted_optimum():
    task = FourRooms(goal=(9, 2))
    uninterrupted_optimum = rr.solve(OptionSet.of(task.model, task.options(), primitives=False).model()).start_rate
    result = rr.run(task, IntraOptionQ(primitives=False, epsilon=0.5), steps=10**6, runs=1, grid={"interrupt": [0, 1]})
    uninterrupted_rate, interrupted_rate = (setting.learner().policy_rate() for setting in result)
    assert uninterrupted_rate == pytest.approx(uninterrupted_optimum)
    assert interrupted_rate > uninterrupted_optimum * 1.1


def test_run_reads_options_from_file(cli, tmp_path):
    path = tmp_path / "options.csv"
    path.write_text("option,state,action\n" + "".join(f"far loop,{state},right\n" for state in (0, 5, 6, 7)))
    result = cli("run", "two-loop", "inter-option-q", f"options={path}", "epsilon=0.5", "eta=0.1", "--json")
    assert json.loads(result.out)["settings"][0]["metrics"]["rate_estimate"]["mean"] == pytest.approx(0.4)


def test_read_options_parses_action_and_termination_probabilities(create_random_model):
    rows = [("stochastic", 0, 0, 0.25, 0.5), ("stochastic", 0, 1, 0.75, 0.5), ("stochastic", 4, 1, 1, 0)]
    table = pd.DataFrame(rows, columns=["option", "state", "action", "probability", "stop"])
    options = OptionSet.of(create_random_model(), read_options(table))
    assert options.action_probabilities[[0, 1, 4], 2].tolist() == [[0.25, 0.75], [0, 0], [0, 1]]
    assert options.termination_probabilities[:, 2].tolist() == [0.5, 1, 1, 1, 0]
    with pytest.raises(rr.InputError, match="listed twice"):
        read_options(table.drop(columns="probability"))


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({}, "no default options"),
        ({"options": [Option("stay", lambda state: 1)]}, "'stay' never stops"),
        ({"options": [Option("far", {9: 0})]}, "option 'far': unknown state '9'"),
        ({"options": [Option("masked", {4: 0})]}, "does not allow it"),
        ({"options": [Option("bad stop", {0: 0}, stop=2)]}, "not from 0 to 1"),
        ({"options": [DETERMINISTIC, DETERMINISTIC]}, "called 'deterministic'"),
        ({"options": [DETERMINISTIC], "primitives": False}, "no option can start in state '2'"),
        ({"options": [3]}, "list of Option"),
    ],
)
def test_run_rejects_invalid_options(create_random_model, params, message):
    with pytest.raises(rr.InputError, match=message):
        rr.run(create_random_model(), IntraOptionQ(**params))
