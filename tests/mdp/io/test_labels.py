"""Labels that look alike, and the types of labels through export and reload."""

import csv
from collections import namedtuple

import numpy as np
import pandas as pd
import pytest

from rewardrate import MDP, InputError, evaluate, read_log, read_mdp, read_policy, solve
from rewardrate.mdp import write_policy

HEADER = ["state", "action", "next_state", "reward"]


def make_ring(states, actions=None):
    indices = np.arange(len(states))
    columns = indices, indices, np.roll(indices, -1), np.ones(len(states)), indices
    return MDP.from_outcomes(*columns, states=states, actions=actions or states)


@pytest.mark.parametrize(
    "labels",
    [
        ("idle", "IDLE"),
        ("no load", "no\N{NO-BREAK SPACE}load"),
        ("no load", "no  load"),
        ("no load", "no_load"),
        ("idle", "idle\N{ZERO WIDTH SPACE}"),
        ("idle", "<b>idle</b>&nbsp;"),
        ("idle", "**idle**"),
        ("idle", "\x1b[32midle\x1b[0m"),
        ("1-2", "1–2"),
        ("2", "2.0"),
        ("2.5", "2.50"),
        ("2.5", "2,5"),
        ("no load", "NoLoad"),
        ("usé", "use"),
        ("idle", "'idle'"),
        ("(1, 2)", "(1,2)"),
    ],
)
def test_similar_labels_are_rejected_unless_declared_distinct(write_csv, labels):
    path = write_csv([HEADER, *([label, "go", label, 0] for label in labels)])
    with pytest.raises(InputError, match=r"look alike.*--distinct-labels") as error:
        read_log(path)
    assert all(repr(label) in str(error.value) for label in labels)
    assert list(map(str, read_log(path, distinct_labels=True).states)) == list(labels)


@pytest.mark.parametrize(
    ("states", "next_states", "expected"),
    [
        (["1", "2"], ["2.0", "3.0"], [1, 2, 3]),
        (["1", "failed"], ["failed", "1.0"], ["1", "failed"]),
        (["1", "2"], ["2", "NA"], [1, 2]),
        (["NA", "EU"], ["EU", "NA"], ["NA", "EU"]),
        (["007", "7"], ["7", "007"], ["007", "7"]),
        (["X_O", "XO_"], ["XO_", "X_O"], ["X_O", "XO_"]),
        (["1 2", "12"], ["12", "1 2"], ["1 2", "12"]),
        (["-1", "1"], ["1", "-1"], [-1, 1]),
        (["0.5", "1"], ["1.0", "0.5"], [0.5, 1]),
    ],
)
def test_state_and_next_state_share_labels(write_csv, states, next_states, expected):
    log = read_log(write_csv([HEADER, *zip(states, "aa", next_states, "00", strict=True)]))
    assert repr(log.states) == repr(expected)


LABEL_SETS = [
    [3, -1, 0],
    [(0, -1), (2, 3)],
    [(1, "a"), (2, "=b")],
    [((0, 1), 2.5), ((1, 1), 0.5)],
    ["1", "2"],
    ["(1, 2)", "(3, 4)"],
    ["'a'", "'b'"],
    [0, 1, "terminal"],
    [0.5, 2],
    [True, False],
    ["=1+1", "'=1+1", "+a", "-1", "@b", "NA", "007", 'x,"y"\nz', "é", (1, 2), 3],
]


@pytest.mark.parametrize("name", ["policy.csv", "policy.tsv", "policy.parquet"])
@pytest.mark.parametrize("labels", LABEL_SETS, ids=repr)
def test_written_policy_keeps_label_types(name, labels):
    mdp = make_ring(labels)
    write_policy(solve(mdp), name)
    policy = read_policy(name)
    assert repr(policy["state"].tolist()) == repr(policy["action"].tolist()) == repr(labels)
    assert evaluate(mdp, policy).rate == pytest.approx((len(labels) - 1) / 2)


def test_written_policy_keeps_none_label():
    mdp = make_ring(["a", "b"], [None, "repair"])
    write_policy(solve(mdp), "policy.csv")
    assert evaluate(mdp, read_policy("policy.csv")).rate == pytest.approx(0.5)


def test_written_policy_has_no_formulas():
    write_policy(solve(make_ring([("=1", "-1"), ("'=1", "-1+2")], ["+a", "'b"])), "policy.csv")
    with open("policy.csv", newline="", encoding="utf-8") as file:
        cells = [(row["action"], row["state_0"], row["state_1"]) for row in csv.DictReader(file)]
    assert cells == [("'+a", "'=1", "-1"), ("'b", "''=1", "'-1+2")]


@pytest.mark.parametrize("labels", [[3, 1], [(0, 1), (2, 3)], [(np.int64(0), np.float64(0.5)), (np.int64(1), 1.5)]])
def test_exported_model_keeps_label_types(labels):
    frame = make_ring(labels).to_frame()
    frame.to_csv("model.csv")
    frame.to_parquet("model.parquet")
    frame.to_excel("model.xlsx")
    for source in (frame, "model.csv", "model.parquet", "model.xlsx"):
        assert read_mdp(source).states == labels


@pytest.mark.parametrize(
    ("fields", "expected"), [("stock age", ["stock", "age"]), ("stock time", ["state_0", "state_1"])]
)
def test_tuple_state_has_a_column_per_field(fields, expected):
    state_type = namedtuple("State", fields)
    mdp = make_ring([state_type(0, 5), state_type(np.int64(1), 6)], ["a", "b"])
    write_policy(solve(mdp), "policy.csv")
    assert pd.read_csv("policy.csv")[["state", *expected]].to_numpy().tolist() == [["(0, 5)", 0, 5], ["(1, 6)", 1, 6]]
    assert read_mdp(mdp.to_frame()).ignored_columns == (*expected, *(f"next_{name}" for name in expected))


def test_errors_escape_control_characters(write_csv):
    with pytest.raises(InputError) as error:
        read_policy(write_csv([["state", "action"], *[["\x1b[2J", "go"]] * 2]))
    assert r"'\x1b[2J' is listed twice" in str(error.value)
