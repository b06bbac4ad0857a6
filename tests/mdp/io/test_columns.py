"""Which column has which role."""

import re

import numpy as np
import pandas as pd
import pytest

from rewardrate import InputError, read_log, read_mdp, read_policy, solve
from rewardrate.mdp import read_options

# A cycle costs 2 + 6 in 2 steps: 4 per step. With DURATIONS it takes 3 + 1/5 and costs 2.5 per unit of time.
MODEL = pd.DataFrame(
    {"state": ["up", "down"], "action": "go", "next_state": ["down", "up"], "probability": 1, "cost": [2, 6]}
)
DURATIONS = [3, 0.2]
LOG = pd.concat([MODEL.drop(columns="probability")] * 20, ignore_index=True)


def solve_table(table, **options):
    return solve(read_mdp(table, **options)).rate


@pytest.mark.parametrize(
    "header",
    [
        "s,a,s',p,c",
        "S,A,S2,P,R",
        "from_state,decision,to_state,transition probability,expected cost",
        "CurrentState,ActionID,NextState,Prob,Cost in EUR",
        "obs,act,next_obs,proba,immediate reward",
        "IDSTATEFROM,IDACTION,IDSTATETO,PROBABILITY,REWARD",
        "s_t,a_t,s_t+1,p,r_t",
    ],
)
def test_synonyms_are_read(write_csv, header):
    mdp = read_mdp(write_csv([["Title"], header.split(","), *MODEL.to_numpy().tolist()]))
    assert (mdp.states, solve(mdp).rate, mdp.ignored_columns) == (["up", "down"], pytest.approx(4), ())


@pytest.mark.parametrize("heading", ["Mean duration", "duration_hours", "Duration (days)", "SojournTime"])
def test_duration_synonyms_are_read(heading):
    assert solve_table(MODEL.assign(**{heading: DURATIONS})) == pytest.approx(2.5)


@pytest.mark.parametrize(
    "heading",
    ["durration", "Duration of repair", "elapsed", "dt", "hours", "repair time", "time", "Zeit", "Duration (labor)"],
)
def test_possible_duration_is_rejected_until_an_option_settles_it(heading):
    table = MODEL.assign(**{heading: DURATIONS})
    with pytest.raises(InputError, match=rf'columns={{"duration": "{re.escape(heading)}"}}.*--column.*ignore_columns='):
        read_mdp(table)
    assert solve_table(table, columns={"duration": heading}) == pytest.approx(2.5)
    solution = solve(read_mdp(table, ignore_columns=[heading]))
    assert (solution.rate, solution.ignored_columns) == (pytest.approx(4), (heading,))


@pytest.mark.parametrize(
    ("heading", "cells", "role"),
    [
        ("downtime cost", [0, 5], "cost"),
        ("Revenue", [9, 0], "reward"),
        ("holding cost per day", [1, 1], "cost_rate"),
        ("€/h", [1, 1], "cost_rate"),
        ("n", [7, 3], "count"),
        ("finished", [False, True], "terminated"),
        ("timeout", [0, 1], "truncated"),
        ("time", [3, 1], "duration"),
    ],
)
def test_log_column_with_possible_role_is_rejected(heading, cells, role):
    with pytest.raises(InputError, match=f"'{heading}' might mean {role}:"):
        read_log(LOG.assign(**{heading: cells * 20}))


def test_previous_state_column_is_rejected_without_next_state():
    with pytest.raises(InputError, match="'previous state' might mean"):
        read_log(LOG.rename(columns={"state": "previous state", "next_state": "state"}))


def test_unrelated_columns_are_listed_as_ignored():
    unrelated_columns = {
        "cost center": 4711,
        "cumulative cost": LOG["cost"].cumsum(),
        "country": "PT",
        "alarm count": [0, 3] * 20,
        "flow rate": 0.3,
        "hourly rate": 45,
        "vibration": np.linspace(1, 2, 40),
        "time": np.arange(40),
        "start time": pd.date_range("2024-01-01", periods=40).astype(str),
        "action_probability": 0.5,
        "notes": [["a list"], {"a": "dict"}] * 20,
        "r": 1,
    }
    log = read_log(LOG.assign(**unrelated_columns))
    assert log.ignored_columns == tuple(unrelated_columns)
    assert (log.duration, log.count, log.reward.tolist()) == (None, None, [-2, -6] * 20)
    assert repr(solve(read_mdp(MODEL.assign(author="me")))).endswith("\nIgnored columns: author")


@pytest.mark.parametrize("heading", ["Cost ($/h)", "hourly cost", "costRate", "Cost per unit time"])
def test_cost_per_time_accrues_over_the_duration(heading):
    # (2 × 3 + 6 × 0.2) / 3.2
    table = MODEL.rename(columns={"cost": heading})
    assert solve_table(table.assign(duration=DURATIONS)) == pytest.approx(2.25)
    assert solve_table(table.drop(columns="probability").assign(rate=[1 / 3, 5])) == pytest.approx(2.25)


def test_columns_option_locates_a_header_without_known_headings(write_csv):
    path = write_csv([["Anlage 7"], ["Von", "Tun", "Nach", "W", "Kosten"], *MODEL.to_numpy().tolist()], ";")
    with pytest.raises(InputError, match=r"--column state=HEADING.*Von, Tun"):
        read_mdp(path)
    columns = {"state": "Von", "action": "Tun", "next_state": "nach", "probability": "W", "cost": "Kosten"}
    assert solve_table(path, columns=columns) == pytest.approx(4)


def test_policy_and_options_take_the_columns_option():
    table = pd.DataFrame({"plan": "o", "condition": ["up"], "job": "go", "note": "x"})
    policy = read_policy(table, columns={"state": "condition", "action": "job"})
    assert (policy.to_numpy().tolist(), policy.attrs["ignored_columns"]) == ([["up", "go", 1]], ("plan", "note"))
    (option,) = read_options(table, columns={"option": "plan", "state": "condition", "action": "job"})
    assert option.name == "o"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": {"cost": "kost"}}, "unknown column 'kost'; did you mean 'cost'"),
        ({"columns": {"price": "cost"}}, "unknown role 'price'"),
        ({"columns": {"cost": ["cost", "probability"]}}, "cost must be one column"),
        ({"columns": {"cost": "cost"}, "ignore_columns": "cost"}, "also in ignore_columns"),
        ({"ignore_columns": ["notes"]}, "unknown column 'notes'"),
        ({"encoding": "cp1252"}, "applies to a text file, not to a DataFrame"),
        ({"sheet": "model"}, "applies to a workbook"),
        ({"decimal": ";"}, "decimal must be"),
        ({"group_by": "state"}, "group_by does not apply to a model"),
    ],
)
def test_invalid_option_is_rejected(options, message):
    with pytest.raises(InputError, match=message):
        read_mdp(MODEL, **options)


def test_model_counts_become_probabilities():
    # Up lasts 4 steps on average, so a cycle costs 10 in 5 steps.
    rows = [("up", "go", "up", 30, 0), ("up", "go", "down", 10, 0), ("down", "go", "up", 7, 10)]
    assert solve_table(pd.DataFrame(rows, columns=["s", "a", "sp", "count", "cost"])) == pytest.approx(2)


def test_terminal_outcome_of_model_leads_to_start_state():
    rows = [("a", "go", "b", 1, 0, "no"), ("b", "go", "c", 1, 0, "no"), ("c", "go", "goal", 1, 6, "yes")]
    table = pd.DataFrame(rows, columns=[*MODEL.columns, "done"])
    assert read_mdp(table).states == ["a", "b", "c"]
    assert (solve_table(table), solve_table(table, start="b")) == pytest.approx((6 / 3, 6 / 2))


@pytest.mark.parametrize(
    "header",
    [
        "Zustand;Aktion;Folgezustand;Übergangswahrscheinlichkeit;Kosten pro Stunde;Dauer (h)",
        "État;Action;État suivant;Probabilité;Coût horaire;Durée",
        "Estado;Acción;Estado siguiente;Probabilidad;Coste por hora;Duración",
        "State (t);Action;State (t+1);p;cost rate;Duration (in time units)",
        "old_state;action;new_state;p;cost rate;duration",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_translated_and_qualified_headings_are_read(write_csv, header, encoding):
    # (2 × 3 + 6 × 0.2) / 3.2
    rows = MODEL.assign(duration=DURATIONS).to_numpy().tolist()
    path = write_csv([header.split(";"), *rows], ";", encoding)
    assert solve_table(path, encoding=encoding) == pytest.approx(2.25)


@pytest.mark.parametrize("heading", ["Anzahl", "Häufigkeit", "effectif", "visits", "#", "size", 0])
def test_possible_count_of_aggregated_log_is_rejected(heading):
    table = LOG[:2].copy()
    table[heading] = [30, 10]
    with pytest.raises(InputError, match=f"'{heading}' might mean count"):
        read_log(table)
    assert read_log(table, columns={"count": heading}).count.tolist() == [30, 10]


def test_row_numbers_are_not_counts():
    row_numbers = np.arange(1, 41)
    assert read_log(LOG.assign(number=row_numbers)).ignored_columns == ("number",)
    with pytest.raises(InputError, match="'count' increases by 1 in every row"):
        read_log(LOG.assign(count=row_numbers))
    assert read_log(LOG.assign(count=row_numbers), columns={"count": "count"}).count.sum() == 820


def test_remedy_for_previous_state_keeps_the_direction_of_time():
    table = LOG.rename(columns={"state": "prev_state", "next_state": "state"})
    with pytest.raises(InputError, match="--column state=prev_state --column next_state=state"):
        read_log(table)


@pytest.mark.parametrize("heading", ["not_done", "mask", "discount"])
def test_negated_flag_is_not_offered_as_terminated(heading):
    with pytest.raises(InputError, match="if so, add a terminated column"):
        read_log(LOG.assign(**{heading: [1, 0] * 20}))


@pytest.mark.parametrize(("heading", "cells"), [("SP", [60, 65]), ("destination", ["Leeds", "York"])])
def test_abbreviation_without_states_is_not_next_state(heading, cells):
    log = read_log(LOG.drop(columns="next_state").assign(**{heading: cells * 20}))
    assert (log.states, log.ignored_columns) == (["up", "down"], (heading,))


def test_percentage_heading_scales_probabilities(write_csv):
    # Up lasts 8 steps on average, so a cycle costs 18 in 9 steps.
    rows = [("up", "go", "up", "87,5", 0), ("up", "go", "down", "12,5", 0), ("down", "go", "up", 100, 18)]
    assert solve_table(write_csv([["s", "a", "sp", "Probability (%)", "cost"], *rows], ";")) == pytest.approx(2)


@pytest.mark.parametrize(("objective", "payoff"), [("cost", "inf"), ("reward", "-inf")])
def test_infinite_payoff_forbids_action_of_model_table(write_csv, objective, payoff):
    rows = [["s", "a", "sp", "p", objective], ["up", "go", "up", 1, 3], ["up", "stop", "up", 1, payoff]]
    assert solve_table(write_csv(rows)) == pytest.approx(3)
