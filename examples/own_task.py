"""A user-defined simulator, which is compiled like the built-in ones.

python own_task.py
rewardrate run own_task.py:Shop differential-q task.demand=2,3
"""

import rewardrate as rr


class Shop(rr.Task):
    """Each morning, fill the shelf or wait. The state is the stock."""

    shelf: int = 10
    demand: float = 2.0

    n_actions = 2

    def setup(self):
        self.n_states = self.shelf + 1

    def start(self, rng):
        return 0

    def step(self, stock, refill, rng):
        if refill:
            stock = self.shelf
        sold = min(stock, rng.poisson(self.demand))
        return stock - sold, 3.0 * sold - 4.0 * refill - 0.1 * stock


if __name__ == "__main__":
    result = rr.run(Shop(), rr.DifferentialQ(), steps=200_000)
    print(result)
    print("Refill at these stocks:", [stock for stock, refill in result.policy().items() if refill])
