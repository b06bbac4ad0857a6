"""Random models with special characters in their labels and a wide range of magnitudes, written and read back."""

import csv

import numpy as np
import pandas as pd
import pytest

from rewardrate import MDP, evaluate, read_log, read_mdp, read_policy, solve
from rewardrate.mdp import write_policy

LABEL_FRAGMENTS = [*"ab1.,;|\t\n\"'=- é故😀", "NA", "state"]


def write_ragged_csv(frame, path):
    """Write a trailing note column that only every third row has a cell for."""
    with path.open("w", encoding="utf-8", newline="") as file:
        rows = ([*row, *["note"] * (index % 3 == 0)] for index, row in enumerate(frame.to_numpy().tolist()))
        csv.writer(file).writerows([[*frame.columns, "note"], *rows])


WRITERS = {
    "plain.csv": lambda frame, path: frame.to_csv(path, index=False),
    "european.csv": lambda frame, path: frame.to_csv(path, sep=";", decimal=",", lineterminator="\r\n"),
    "unicode.txt": lambda frame, path: frame.to_csv(path, sep="\t", encoding="utf-16", quoting=csv.QUOTE_ALL),
    "ragged.csv": write_ragged_csv,
    "columns.parquet": pd.DataFrame.to_parquet,
}


def make_labels(rng, count):
    candidates = ("".join(rng.choice(LABEL_FRAGMENTS, rng.integers(1, 5))).strip() for _ in range(5 * count))
    return list(dict.fromkeys(filter(None, candidates)))[:count]


def make_random_model(seed):
    rng = np.random.default_rng(seed)
    state, action, _ = np.indices((6, 2, 3)).reshape(3, -1)
    return MDP.from_outcomes(
        state,
        action,
        rng.integers(6, size=36),
        rng.dirichlet(np.full(3, 0.3), 12).ravel(),
        rng.normal(size=36) * 10.0 ** rng.integers(-9, 9, 36),
        states=make_labels(rng, 6),
        actions=make_labels(rng, 2),
        duration=rng.exponential(size=36) if seed % 2 else None,
        objective="cost" if seed % 3 else "reward",
    )


@pytest.mark.parametrize("name", WRITERS)
def test_model_and_log_round_trip_exactly(tmp_path, name):
    for seed in range(12):
        mdp = make_random_model(seed)
        frame = mdp.to_frame()
        WRITERS[name](frame, tmp_path / name)
        pd.testing.assert_frame_equal(read_mdp(tmp_path / name).to_frame(), frame, check_exact=True)
        WRITERS[name](frame.drop(columns="probability"), tmp_path / name)
        log = read_log(tmp_path / name)
        assert (log.states, log.actions, log.objective) == (mdp.states, mdp.actions, mdp.objective)
        assert (log.next_state.tolist(), log.reward.tolist()) == (mdp.next_state.tolist(), mdp.reward.tolist())


@pytest.mark.parametrize("name", ["policy.csv", "policy.tsv", "policy.parquet"])
def test_policy_round_trips(tmp_path, name):
    for seed in range(12):
        solution = solve(make_random_model(seed))
        write_policy(solution, tmp_path / name)
        assert evaluate(solution.mdp, read_policy(tmp_path / name)).get_action_labels(6) == solution.get_action_labels(
            6
        )


def test_policy_accepts_integer_label_as_text(tmp_path):
    (tmp_path / "model.csv").write_text("state,action,next_state,probability,cost\n1,go,2,1,0\n2,back,1,1,4\n")
    policy = solve(read_mdp(tmp_path / "model.csv")).policy
    assert (policy[2], policy["2"], policy.get("3")) == ("back", "back", None)
