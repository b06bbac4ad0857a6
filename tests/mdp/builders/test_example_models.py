import json
import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from rewardrate import evaluate, explore, solve
from rewardrate.tasks import Inventory, Maintenance, TwoQueues

EXAMPLES = Path(__file__).parents[3] / "examples"


def test_inventory_matches_enumerated_demand_model():
    def generate_outcomes(stock, order):
        for demand, probability in enumerate(stats.poisson.pmf(range(40), 3)):
            net_stock = stock + order - demand
            yield (
                probability,
                max(net_stock, 0),
                20 * (order > 0) + 2 * order + max(net_stock, 0) + 15 * max(-net_stock, 0),
            )

    expected = solve(explore(generate_outcomes, 0, lambda stock: range(9 - stock), objective="cost"))
    best = solve(Inventory(capacity=8, demand=3).model)
    assert (best.rate, dict(best.policy)) == (pytest.approx(expected.rate), dict(expected.policy))


@pytest.mark.parametrize("demand", [0.01, 4, 900])
def test_inventory_without_orders_loses_all_demand(demand):
    model = Inventory(capacity=120, demand=demand).model
    assert evaluate(model, lambda _: 0).start_rate == pytest.approx(15 * demand)


def test_maintenance_rates_match_renewal_formula():
    # 2 periods new, 4 worn at 10 each, a failure at 100, and 1 period of replacement at 70. Servicing costs 30 in 3.
    model = Maintenance(levels=2, wear_probability=0.5, failure_probability=0.25).model
    run_to_failure = {"wear 0": "run", "wear 1": "run", "broken": "replace"}
    assert evaluate(model, run_to_failure).rate == pytest.approx(210 / 7)
    assert solve(model).rate == pytest.approx(30 / 3)


@pytest.mark.parametrize(("queue", "service_rate"), [("fast", 2), ("slow", 1)])
def test_two_queues_with_one_queue_matches_single_server_formula(queue, service_rate):
    arrival_rate = 0.5 * 3
    stationary = (arrival_rate / service_rate) ** np.arange(7)
    stationary /= stationary.sum()
    expected = stationary @ np.arange(7) + 100 * stationary[-1] * arrival_rate / (arrival_rate + 3)
    assert evaluate(TwoQueues(places=6, load=0.5).model, lambda _: queue).rate == pytest.approx(expected)


def test_solve_command_policy_round_trips_for_parameterized_task(cli, tmp_path):
    task, policy_path = ("two-queues", "task.places=3", "task.load=1/2"), tmp_path / "policy.csv"
    rate = solve(TwoQueues(places=3, load=0.5).model).rate
    assert json.loads(cli("solve", *task, "--out", policy_path, "--json").out)["rate"] == rate
    assert json.loads(cli("evaluate", *task, "--policy", policy_path, "--json").out)["rate"] == pytest.approx(rate)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("inventry", "did you mean 'inventory'"),
        ("inventory demand=3", "task.NAME=VALUE"),
        ("inventory task.capacity=5000", "capacity must be"),
        ("pendulum", "no finite model"),
    ],
)
def test_solve_command_rejects_invalid_task(cli, arguments, message):
    result = cli("solve", *arguments.split())
    assert (result.status, message in result.err) == (2, True)


@pytest.mark.parametrize("name", ["admission", "inventory", "maintenance", "two_queues"])
def test_example_script_improves_on_baseline(name, capsys):
    namespace = runpy.run_path(str(EXAMPLES / f"{name}.py"))
    best, baseline = namespace["best"], namespace["baseline"]
    assert best.mdp.sign * (best.rate - baseline.rate) > 0.1
    assert f"{baseline.rate:.2f}" in capsys.readouterr().out
