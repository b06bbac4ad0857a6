"""Time columns of logs: their order, calendar fields and periods."""

import numpy as np
import pandas as pd
import pytest

from rewardrate import InputError, evaluate_log, read_log

LOG = pd.DataFrame({"state": list("abc") * 20, "action": "go", "cost": [0, 1, 5] * 20})
WEEKS = pd.date_range("2020-06-01", periods=len(LOG), freq="7D")


@pytest.mark.parametrize(("heading", "period"), [("month", 12), ("week", 52), ("day", 7), ("Stunde", 24)])
def test_calendar_field_may_restart(heading, period):
    assert len(read_log(LOG.assign(**{heading: np.arange(len(LOG)) % period + 1}))) == len(LOG) - 1


def test_other_restart_of_calendar_field_is_rejected():
    with pytest.raises(InputError, match="month '5' is followed by an earlier time"):
        read_log(LOG.assign(month=np.arange(len(LOG)) % 5 + 1))


@pytest.mark.parametrize(
    ("table", "heading"),
    [
        (LOG.assign(Logged=WEEKS.strftime("%d.%m.%Y")), "Logged"),
        (LOG.assign(start_time=WEEKS), "start_time"),
        (LOG.set_index(WEEKS), "index"),
    ],
)
def test_reversed_timestamps_are_rejected_under_any_heading(table, heading):
    with pytest.raises(InputError, match=f"--time {heading}"):
        read_log(table[::-1])
    assert read_log(table[::-1], time=heading).reward[:3].tolist() == [0, -1, -5]


def test_unordered_dates_under_unknown_heading_are_ignored():
    assert read_log(LOG.assign(due=np.random.default_rng(0).permutation(WEEKS))).ignored_columns == ("due",)


@pytest.mark.parametrize(
    "cells",
    [
        WEEKS.strftime("%G-W%V"),
        WEEKS.strftime("%G%V").astype(int),
        WEEKS.strftime("%Y-%m-%d %H:%M:%S UTC"),
        pd.period_range("2001", periods=len(LOG), freq="Q").astype(str),
    ],
    ids=lambda cells: str(cells[0]),
)
def test_periods_are_evenly_spaced_steps(write_csv, cells):
    table = LOG.assign(when=cells)[::-1]
    log = read_log(write_csv([table.columns, *table.to_numpy()]), time="when")
    assert (log.duration, log.reward[:3].tolist()) == (None, [0, -1, -5])


def test_cost_rate_with_unevenly_spaced_times_requires_an_option():
    # Nine hours at 0 alternate with one hour at 10.
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.cumsum([0] + [9, 1] * 20), "h")
    table = pd.DataFrame({"date": times, "state": np.arange(41) % 2, "action": "go"})
    table["cost per hour"] = 10 * table["state"]
    with pytest.raises(InputError, match=r"'date' is unevenly spaced.*--time date.*--ignore-column date"):
        read_log(table)
    assert evaluate_log(read_log(table, time="date")).rate == pytest.approx(1)
    assert evaluate_log(read_log(table, ignore_columns="date")).rate == pytest.approx(5)


def test_column_with_each_value_once_per_date_is_a_unit_unless_it_orders_the_day():
    table = LOG[:12].assign(date=WEEKS[:4].repeat(3))
    with pytest.raises(InputError, match="--group-by Kompressor"):
        read_log(table.assign(Kompressor=["K1", "K2", "K3"] * 4))
    assert len(read_log(table.assign(operator=["AB", "CD", "EF"] * 4, shift=[1, 2, 3] * 4))) == 11
