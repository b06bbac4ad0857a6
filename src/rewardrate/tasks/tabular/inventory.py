from typing import Annotated

import numpy as np

from rewardrate.common.parameters import Bounds, NonNegative, Positive
from rewardrate.mdp.model import MDP
from rewardrate.tasks.finite import FiniteTask


class Inventory(FiniteTask):
    """Order stock each period to satisfy random demand at minimum cost.

    The state is the stock on hand, initially 0. The action is the order quantity, with stock + order ≤ `capacity` and
    no lead time. Demand is then Poisson with mean `demand`, and unmet demand is lost. A period costs `order_cost` if
    anything is ordered, `unit_cost` per unit ordered, `holding_cost` per unit remaining and `shortage_cost` per unit
    lost. A period that ends with no stock uses the expected shortage conditional on that event.
    """

    capacity: Annotated[int, Bounds(1, 300)] = 20
    demand: Positive = 4.0
    order_cost: NonNegative = 20.0
    unit_cost: NonNegative = 2.0
    holding_cost: NonNegative = 1.0
    shortage_cost: NonNegative = 15.0

    objective = "cost"

    def declare(self) -> MDP:
        from scipy import special

        units = np.arange(self.capacity + 1)
        pmf = np.exp(special.xlogy(units, self.demand) - self.demand - special.gammaln(units + 1))
        tail = np.append(1, special.pdtrc(units[:-1], self.demand))  # P(D ≥ k)
        # For Poisson demand D, E[(D − k)⁺] = (demand − k) P(D ≥ k) + k P(D = k).
        shortage = self.demand - units + units * pmf / np.maximum(tail, np.finfo(float).tiny)

        stock, order, next_stock = np.ogrid[: len(units), : len(units), : len(units)]
        stock, order, next_stock = np.nonzero((stock + order <= self.capacity) & (next_stock <= stock + order))
        sales = stock + order - next_stock
        probability = np.where(next_stock > 0, pmf[sales], tail[sales])
        cost = self.order_cost * (order > 0) + self.unit_cost * order + self.holding_cost * next_stock
        cost += self.shortage_cost * np.where(next_stock > 0, 0, shortage[sales].clip(0))
        labels = range(len(units))
        return MDP.from_outcomes(
            stock, order, next_stock, probability, cost, states=labels, actions=labels, objective="cost"
        )
