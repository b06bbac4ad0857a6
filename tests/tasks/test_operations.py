"""The stock and queueing tasks against their published optima."""

import numpy as np
import pytest

import rewardrate as rr
from rewardrate.jit.random import Stream
from rewardrate.tasks import CrissCross, LostSales, Perishable, SixClass, TwoPerishables


# Zipkin (2008). Each lead time is compiled separately, so bench/enumeration.py checks the rest of the table.
@pytest.mark.parametrize(
    ("penalty", "lead_time", "optimum"),
    [(4, 1, 4.04), (39, 1, 7.84), (4, 4, 4.73), (9, 4, 6.84), (19, 4, 8.89), (39, 4, 10.79)],
)
def test_lost_sales_optimum(penalty, lead_time, optimum):
    solution = rr.solve(LostSales(penalty=penalty, lead_time=lead_time))
    assert solution.rate == pytest.approx(optimum, abs=0.005)
    assert 0 < solution.mdp.cut_probability <= 1e-12


def test_lost_sales_beyond_memory():
    task = LostSales(penalty=4, lead_time=4)
    expected, solution = rr.solve(task), rr.solve(task, max_memory=1)
    assert solution.rate == pytest.approx(expected.rate, rel=1e-9)
    assert np.array_equal(solution.actions, expected.actions)


def test_best_base_stock_level_and_its_metrics():
    task = LostSales(penalty=9, lead_time=1, max_order=15, max_position=15)
    evaluations = [rr.evaluate(task, lambda state, level=level: level - state.sum()) for level in (13, 14, 15)]
    best = min(evaluations, key=lambda evaluation: evaluation.rate)
    assert best.rate == pytest.approx(5.55, abs=0.005)
    assert best.metrics["stock"] + 9 * best.metrics["lost_units"] == pytest.approx(best.rate)


# Hendrix et al. (2019), to one unit of the last digit.
@pytest.mark.parametrize(("task", "optimum"), [(Perishable(), 2.2151), (TwoPerishables(), 4.5225)])
def test_perishable_optimum(task, optimum):
    assert rr.solve(task).rate == pytest.approx(optimum, abs=1e-4)


def test_table_of_demand_equals_drawing_each_customer():
    class Direct(TwoPerishables):
        compiled = False

        def step(self, state, action, rng):
            demand_b = rng.poisson(self.demand_b)
            demand_a = rng.poisson(self.demand_a, cap=state[0])
            demand_a += rng.binomial(demand_b - state[1], self.substitution, cap=state[0] - demand_a)
            orders = self.orders[action]
            return orders, demand_a + min(demand_b, state[1]) - orders.sum() / 2

    params = {"life": 1, "max_order_a": 2, "max_order_b": 1, "demand_a": 0.7, "demand_b": 0.9, "substitution": 0.3}
    expected = rr.build_mdp(Direct(**params)).expected_reward
    assert rr.build_mdp(TwoPerishables(**params)).expected_reward == pytest.approx(expected, abs=1e-11)


# Dai and Gluzman (2020).
@pytest.mark.parametrize(
    ("arrival_rate", "service_rate_b", "buffer_size", "optimum"),
    [(0.3, 1.5, 16, 0.671), (0.3, 1, 16, 0.843), (0.6, 1.5, 20, 2.084)],
)
def test_criss_cross_optimum(arrival_rate, service_rate_b, buffer_size, optimum):
    task = CrissCross(arrival_rate=arrival_rate, service_rate_b=service_rate_b, buffer_size=buffer_size)
    assert rr.solve(task, tolerance=1e-5).rate == pytest.approx(optimum, abs=1e-3)


def test_six_class_routing():
    task, _ = SixClass(arrival_rate=1e-15).build()
    state, rng, routes = np.zeros(6, np.int64), Stream(0), []
    for first_class in (0, 2):
        state[first_class], route = 1, []
        while state.any():
            route.append(job_class := state.argmax() + 1)
            state, cost = task.step(state, 4 * job_class if job_class <= 3 else job_class - 3, rng)
            route.append(round(cost))  # the mean service time, since there is one job
        routes.append(route)
    assert routes == [[1, 8, 4, 6, 2, 2, 5, 7], [3, 4, 6, 1]]
