from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest
from scipy import sparse

from rewardrate import MDP, InputError, explore, solve

P = np.array([[[0.5, 0.5, 0], [0, 0, 1], [1, 0, 0]], [[1, 0, 0], [0.25, 0.75, 0], [0, 0, 1]]])
R = np.array([[1.0, 2], [3, 4], [5, 6]])
TRANSITION_REWARDS = np.arange(18.0).reshape(2, 3, 3)


def make_object_array(matrices):
    array = np.empty(len(matrices), object)
    array[:] = [sparse.csr_matrix(matrix) for matrix in matrices]
    return array


CONTAINERS = [
    np.array,
    tuple,
    np.ndarray.tolist,
    make_object_array,
    sparse.coo_array,
    lambda matrices: [sparse.coo_array(matrix) for matrix in matrices],
]


@pytest.mark.parametrize("container", CONTAINERS)
def test_from_arrays_accepts_every_container(container):
    state_rewards = np.repeat(R[:, :1], 2, axis=1)
    cases = [(R, R), (R.tolist(), R), (sparse.csr_array(R), R), (R[:, 0], state_rewards), ([1, 3, 5], state_rewards)]
    for rewards, expected in [*cases, (container(TRANSITION_REWARDS), (P * TRANSITION_REWARDS).sum(axis=2).T)]:
        mdp = MDP.from_arrays(container(P), rewards)
        assert np.array_equal(mdp.transitions.toarray(), P.transpose(1, 0, 2).reshape(6, 3))
        assert np.array_equal(mdp.expected_reward, expected.ravel())


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize(("layout", "axes"), [("ass", (0, 1, 2)), ("sas", (1, 0, 2)), ("ssa", (1, 2, 0))])
def test_from_arrays_reads_rewards_and_durations_in_layout(container, layout, axes):
    arrays = P, TRANSITION_REWARDS, TRANSITION_REWARDS + 1
    transitions, rewards, durations = (container(array.transpose(axes)) for array in arrays)
    mdp = MDP.from_arrays(transitions, rewards, duration=durations, layout=layout)
    assert np.array_equal(mdp.transitions.toarray(), P.transpose(1, 0, 2).reshape(6, 3))
    assert np.array_equal(mdp.expected_reward, (P * TRANSITION_REWARDS).sum(axis=2).T.ravel())
    assert np.array_equal(mdp.expected_duration, mdp.expected_reward + 1)


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize(("objective", "marker"), [("reward", -np.inf), ("cost", np.inf)])
def test_from_arrays_forbids_marked_actions(container, objective, marker):
    zero_row, undefined_row, transition_rewards = P.copy(), P.copy(), TRANSITION_REWARDS.copy()
    zero_row[1, 1], undefined_row[1, 1] = 0, np.nan
    transition_rewards[1, 1, 0] = transition_rewards[0, 0, 2] = marker  # the second transition has probability 0
    pair_rewards = np.where(R == 4, marker, R)
    cases = [(zero_row, R), (P, pair_rewards), (undefined_row, pair_rewards), (P, container(transition_rewards))]
    for transitions, rewards in cases:
        mdp = MDP.from_arrays(container(transitions), rewards, objective=objective)
        assert mdp.allowed.tolist() == [[True, True], [True, False], [True, True]]


def test_from_arrays_ignores_stored_zeros_in_sparse_row():
    stored_zero = sparse.csr_array(([1.0, 0.0], [0, 1], [0, 1, 2]))
    assert MDP.from_arrays([stored_zero, np.eye(2)], [1, 2]).allowed.tolist() == [[True, True], [False, True]]


def make_target_cube(success_probability):
    """Return (S, A, S) transitions in which action a leads to state a, or else to a uniformly random state."""
    return np.tile(success_probability * np.eye(4) + (1 - success_probability) / 4, (4, 1, 1))


RANDOM_CUBE = np.random.default_rng(0).dirichlet(np.ones(4), (4, 4))
IS_FEASIBLE = np.tri(4, k=1, dtype=bool)


@pytest.mark.parametrize(
    ("transitions", "is_feasible", "layout", "message"),
    [
        (make_target_cube(1), True, "sas", "no state is ever left"),
        (make_target_cube(1), IS_FEASIBLE, "sas", "no state is ever left"),
        (make_target_cube(1) * IS_FEASIBLE[..., None], True, "sas", "no state is ever left"),
        (make_target_cube(0.5), True, "sas", "no action affects the next state"),
        (RANDOM_CUBE * IS_FEASIBLE[..., None], IS_FEASIBLE, "sas", "zero rows are not those of the forbidden actions"),
        (RANDOM_CUBE.transpose(0, 2, 1), True, "ssa", "rows do not sum to 1"),
    ],
)
def test_from_arrays_rejects_cube_that_is_implausible_in_default_layout(transitions, is_feasible, layout, message):
    rewards = np.where(is_feasible, np.ones((4, 4)), -np.inf)
    with pytest.raises(InputError, match=f"{message}.*layout='{layout}'"):
        MDP.from_arrays(transitions, rewards)
    assert solve(MDP.from_arrays(transitions, rewards, layout=layout)).rate == pytest.approx(1)


def test_from_arrays_accepts_plausible_or_confirmed_cube():
    rewards = np.diag([1.0, 2, 3, 4])
    for transitions in (RANDOM_CUBE, np.full((4, 4, 4), 0.25), make_target_cube(1).transpose(1, 0, 2)):
        mdp = MDP.from_arrays(transitions, rewards)
        assert np.array_equal(mdp.transitions.toarray(), transitions.transpose(1, 0, 2).reshape(16, 4))
    assert solve(MDP.from_arrays(make_target_cube(1), rewards, layout="ass")).rates.tolist() == [1, 2, 3, 4]


def test_from_arrays_converts_numpy_labels():
    mdp = MDP.from_arrays(P, R, states=np.array([[0, 0], [0, 1], [1, 0]]), actions=np.array(["a", "b"]))
    assert repr((mdp.states, mdp.actions)) == "([(0, 0), (0, 1), (1, 0)], ['a', 'b'])"


def test_from_arrays_applies_labels_costs_durations_and_mask():
    allowed = [[True, False], [False, True], [True, False]]
    mdp = MDP.from_arrays(P, R, states="xyz", actions="ab", allowed=allowed, duration=2 * R, objective="cost")
    assert mdp.to_frame().iloc[2].to_dict() == {
        "state": "y", "action": "b", "next_state": "x", "probability": 0.25, "cost": 4, "duration": 8,
    }  # fmt: skip
    assert repr(mdp) == "MDP(states=3, actions=2, outcomes=5, cost per unit of time)"


def test_from_arrays_keeps_sparse_input_sparse():
    identity = sparse.eye_array(300_000, format="csr")
    assert MDP.from_arrays([identity], [2 * identity]).expected_reward.sum() == 600_000


@pytest.mark.parametrize(
    ("arrays", "options", "message"),
    [
        ((P * 0.9, R), {}, "state '0', action '0': the probabilities sum to 0.9, not 1"),
        ((P * [[[1], [1], [0]]], R), {}, "state '2' has no actions"),
        ((P * [[[1], [1], [0]]], R), {"allowed": R > 0}, "state '2', action '0': the probabilities sum to 0, not 1"),
        ((P, np.where(R > 4, -np.inf, R)), {}, "state '2' has no actions, since the reward -inf forbids all"),
        ((P, np.where(R == 4, np.inf, R)), {}, "state '1', action '1': the reward or cost is inf"),
        ((P, np.where(R == 4, -np.inf, R)), {"objective": "cost"}, "the reward or cost is -inf"),
        ((P, R), {"layout": "sa"}, "unknown layout 'sa'"),
        ((P, R), {"layout": "sas"}, "pass layout='ass'"),
        ((P.transpose(1, 2, 0), R), {}, r"if P is \(S, S, A\), pass layout='ssa'"),
        (([[[1], [0.5, 0.5]]], R), {}, "P has elements of different shapes"),
        ((P, [["a", 1]] * 3), {}, "R must contain only numbers"),
        ((-P, R), {}, "the probability -0.5 is not between"),
        ((P, np.where(R == 4, np.nan, R)), {}, "state '1', action '1': the reward or cost is nan"),
        ((P, R.T), {}, r"R has shape \(2, 3\), but must be \(S, A\) = \(3, 2\)"),
        ((P.transpose(1, 0, 2), R), {}, "pass layout='sas'"),
        ((P[0], R), {}, "one .S, S. matrix per action"),
        ((P, R), {"duration": R - 2}, "state '0', action '0': the duration is -1"),
        ((P, R), {"allowed": R > 2}, "state '0' has no actions"),
        ((P, R), {"states": "xxy"}, "3 distinct labels"),
        ((P, R), {"start": [1, 1, 0]}, "start must"),
        ((P, R), {"objective": "costs"}, "did you mean 'cost'"),
    ],
)
def test_from_arrays_rejects_invalid_input(arrays, options, message):
    with pytest.raises(InputError, match=message):
        MDP.from_arrays(*arrays, **options)


def test_from_outcomes_rejects_out_of_range_index():
    with pytest.raises(InputError, match="next_state contains the index -1, outside 0 to 0"):
        MDP.from_outcomes([0], [0], [-1], [1], [0], states="a", actions="b")


def test_explore_includes_only_reachable_states():
    def generate_outcomes(state, action):
        if action == "go":
            yield 1, frozenset(["far"]) if state == () else (), 3, 2
            yield 0, "unreachable", 0, 1

    mdp = explore(generate_outcomes, (), ["wait", "go"], objective="cost")
    assert (mdp.states, mdp.actions) == ([(), frozenset(["far"])], ["go"])
    assert solve(mdp).rate == pytest.approx(3 / 2)


def test_explore_omits_action_with_infinite_cost_and_its_successors():
    def list_outcomes(stock, change):
        return [(0.5, stock + change, 1, 2), (0.5, stock, 3 if 0 <= stock + change <= 1 else np.inf, 2)]

    mdp = explore(list_outcomes, 0, [-1, 1], objective="cost")
    assert solve(mdp).policy == {0: 1, 1: -1}
    assert solve(mdp).rate == pytest.approx(1)


class Position(NamedTuple):
    index: int


@dataclass(frozen=True, slots=True)
class Stock:
    level: int


@pytest.mark.parametrize(
    "make_label", [lambda x: x, lambda x: (x, ("a", x)), lambda x: frozenset([x]), Position, Stock]
)
@pytest.mark.parametrize("scalar", [np.int64(1), np.float32(0.5), np.True_, np.str_("b")])
def test_explore_converts_numpy_scalars_in_labels(make_label, scalar):
    mdp = explore(lambda *_: [(1, make_label(scalar), 0)], make_label(0), [make_label(scalar)])
    assert repr(mdp.states[1]) == repr(mdp.actions[0]) == repr(make_label(scalar.item()))


def test_explore_in_continuous_time_matches_mean_queue_length():
    def list_transitions(length, _):
        return [(1 * (length < 5), length + 1, 0, length), (2 * (length > 0), length - 1, 0, length)]

    weights = 0.5 ** np.arange(6)
    mdp = explore(
        list_transitions, 0, lambda length: ["serve" if length else "idle"], continuous=True, objective="cost"
    )
    assert solve(mdp).rate == pytest.approx(weights @ np.arange(6) / weights.sum())


@pytest.mark.parametrize(
    ("outcomes", "message"),
    [
        (lambda state, _: [(1, state + 1, 0)], "more than 50 states"),
        (lambda *_: ((0.5**n, n, 0) for n in range(1, 10**9)), "more than 50 states"),
        (lambda *_: [(0.9, 0, 0)], "state '0', action 'go': the probabilities sum to 0.9"),
        (lambda *_: [(0, 0, 0)], "sum to 0, not 1"),
        (lambda *_: [(1, [0], 0)], "hashable state"),
        (lambda *_: [(1, 0)], "an outcome is"),
        (lambda *_: [(1, 0, 0, True)], "an outcome is"),
        (lambda *_: (1, 0, 0), "an outcome is"),
        (lambda *_: [(0.5, 0, 0), (0.5, 0, 0, 2)], "for all or for none"),
        (lambda state, _: [] if state else [(1, "end", 0)], "state 'end' has no actions"),
    ],
)
def test_explore_rejects_invalid_outcomes(outcomes, message):
    with pytest.raises(InputError, match=message):
        explore(outcomes, 0, ["go"], max_states=50)
