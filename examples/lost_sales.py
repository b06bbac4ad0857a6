"""One simulator, every answer: the exact optimum of an inventory problem, with and without a service level.

python lost_sales.py
rewardrate solve lost_sales.py:LostSales task.lead_time=4 --baseline lost_sales.py:order_up_to --report report.html
"""

import numpy as np

import rewardrate as rr


class LostSales(rr.Task):
    """Orders arrive after `lead_time` periods. Stock costs 1 per unit and period, and unmet demand is lost."""

    lead_time: int = 2
    penalty: float = 9.0

    objective = "cost"
    metric_names = ("lost_units",)

    def setup(self):
        self.n_actions = 9
        self.state_variables = {"on_hand": range(33)} | {f"order_{i}": range(9) for i in range(1, self.lead_time)}
        self.next_state = np.zeros(self.lead_time, np.int64)

    def is_allowed(self, state, order):
        return state.sum() + order <= 32

    def step(self, state, order, rng):
        surplus = state[0] - rng.poisson(5.0)
        self.next_state[:-1] = state[1:]
        self.next_state[-1] = order
        self.next_state[0] += max(surplus, 0)
        self.record_metric("lost_units", max(-surplus, 0))
        return self.next_state, max(surplus, 0) + self.penalty * max(-surplus, 0)


def order_up_to(state):
    """Today's rule: raise stock plus outstanding orders to 22, by at most 8."""
    return min(max(22 - state.sum(), 0), 8)


if __name__ == "__main__":
    task = LostSales()
    best, today = rr.solve(task), rr.evaluate(task, order_up_to)
    print(f"The optimum costs {best.rate:.3f} per period, and today's rule {today.rate:.3f}.")
    print(f"With 3 units on hand and 5 on order, order {best.policy((3, 5))}.")
    constrained = rr.solve(task, constraints={"lost_units": 0.1})
    print(f"Losing at most 0.1 units per period, not {best.metrics['lost_units']:.2f}, costs {constrained.rate:.3f}.")
